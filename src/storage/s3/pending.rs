//! A read that goes on while its caller does something else.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

/// The request, and the runtime on which it runs.
type ReadTask = (&'static Runtime, JoinHandle<Option<Bytes>>);

/// A read in the background, which reports no error. A caller that gets nothing reads again in the
/// ordinary way, which waits out an outage or gives the cause. Dropping it cancels the request.
#[derive(Debug)]
pub struct PendingRead {
    pub range: Range<u64>,
    task: Mutex<Option<ReadTask>>,
    bytes: OnceLock<Option<Bytes>>,
}

impl PendingRead {
    pub(super) fn start(
        range: Range<u64>,
        runtime: Option<&'static Runtime>,
        read: impl Future<Output = Option<Bytes>> + Send + 'static,
    ) -> Self {
        let task = runtime.map(|runtime| (runtime, runtime.spawn(read)));
        Self { range, task: Mutex::new(task), bytes: OnceLock::new() }
    }

    /// `wanted` is in offsets of the object. If it lies outside this read, nothing is waited for.
    pub fn wait_for(&self, wanted: &Range<u64>) -> Option<Bytes> {
        let Range { start, end } = self.range;
        if wanted.start < start || wanted.end > end {
            return None;
        }
        let bytes = self.bytes.get_or_init(|| {
            let (runtime, task) = self.task.lock().ok()?.take()?;
            runtime.block_on(task).ok()?.filter(|bytes| bytes.len() as u64 == end - start)
        });
        Some(bytes.as_ref()?.slice((wanted.start - start) as usize..(wanted.end - start) as usize))
    }
}

impl Drop for PendingRead {
    fn drop(&mut self) {
        if let Ok(Some((_, task))) = self.task.get_mut() {
            task.abort();
        }
    }
}

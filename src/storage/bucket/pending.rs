//! A read that goes on while its caller does something else.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::sys::signals::Stop;

/// How often a wait looks whether it has been cancelled.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(20);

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

    /// Whether [`Self::wait_for`] would return at once.
    pub fn has_ended(&self) -> bool {
        let is_finished =
            |task: &Option<ReadTask>| task.as_ref().is_some_and(|it| it.1.is_finished());
        self.bytes.get().is_some() || self.task.try_lock().is_ok_and(|task| is_finished(&task))
    }

    /// `wanted` is in offsets of the object. If it lies outside this read, nothing is waited for.
    /// Once `stop` is set, the read is given up.
    pub fn wait_for(&self, wanted: &Range<u64>, stop: Option<&Stop>) -> Option<Bytes> {
        let Range { start, end } = self.range;
        if wanted.start < start || wanted.end > end {
            return None;
        }
        let bytes = self.bytes.get_or_init(|| {
            let (runtime, mut task) = self.task.lock().ok()?.take()?;
            let bytes = runtime.block_on(async {
                while !stop.is_some_and(Stop::is_set) {
                    if let Ok(ended) = tokio::time::timeout(STOP_CHECK_INTERVAL, &mut task).await {
                        return ended.ok()?;
                    }
                }
                task.abort();
                None
            });
            bytes.filter(|bytes| bytes.len() as u64 == end - start)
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

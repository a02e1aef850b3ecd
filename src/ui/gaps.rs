//! What a run could not read, so that the page can mark its answer as partial.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::pipeline::{Pipeline, Reject, RejectKeeper, Totals};
use crate::sys::guard::lock;
use crate::sys::plural::counted;

const CAUSES_SHOWN: usize = 3;

#[derive(Clone)]
pub struct ReadingGaps {
    totals: Arc<Totals>,
    causes: Arc<Mutex<Vec<String>>>,
}

impl ReadingGaps {
    /// Notes the rejects of `pipeline` from now on.
    pub fn watch(pipeline: &Pipeline) -> Self {
        let gaps = Self { totals: pipeline.totals.clone(), causes: Arc::default() };
        pipeline.rejects.keep_in(Box::new(gaps.clone()));
        gaps
    }

    /// A sentence for the page, unless all was read.
    pub fn remark(&self) -> Option<String> {
        let rejected = Some(self.totals.get().rejected).filter(|&count| count > 0)?;
        let causes = lock(&self.causes).join("; ");
        Some(format!("{} could not be read: {causes}", counted(rejected, "record")))
    }
}

impl RejectKeeper for ReadingGaps {
    fn keep(&mut self, origin: &str, rejects: &[Reject]) -> Result<()> {
        let causes = &mut *lock(&self.causes);
        let described = rejects.iter().filter_map(|Reject { line, cause, .. }| match line {
            0 => Some(format!("{origin}: {}", cause.as_ref()?)),
            _ => Some(format!("{origin}:{line}: {}", cause.as_ref()?)),
        });
        causes.extend(described.take(CAUSES_SHOWN - causes.len()));
        Ok(())
    }
}

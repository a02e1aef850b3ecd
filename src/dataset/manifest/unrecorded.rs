//! What a writer has left out since its last record, and under which settings.
//!
//! A pipeline counts a block before the sink has it, and a commit may end some blocks earlier.
//! Those blocks are read again after a crash, so their counts must wait for a later record.

use std::sync::Arc;

use super::record::RecordedFile;
use crate::pipeline::{Pipeline, PipelineSettings};
use crate::policy::Policy;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
struct UnrecordedCounts {
    kept: u64,
    dropped: u64,
    rejected: u64,
}

impl UnrecordedCounts {
    fn of(pipelines: &[Pipeline]) -> Self {
        let tallies = pipelines.iter().map(|pipeline| pipeline.totals.get());
        tallies.fold(Self::default(), |sum, tally| Self {
            kept: sum.kept + tally.kept,
            dropped: sum.dropped + tally.dropped,
            rejected: sum.rejected + tally.rejected,
        })
    }

    fn left_out(self) -> (u64, u64) {
        (self.dropped, self.rejected)
    }
}

/// The counts of the pipeline that feeds the sink (`own`), and of those before a spool (`spooled`).
#[derive(Debug, Default, Clone, Copy)]
struct PipelineCounts {
    own: UnrecordedCounts,
    spooled: UnrecordedCounts,
}

/// What one record says of the events that its files lack.
#[derive(Debug, Default, Clone)]
pub struct Omissions {
    pub settings: PipelineSettings,
    pub dropped: u64,
    pub rejects: u64,
    reached: PipelineCounts,
}

impl Omissions {
    pub fn has_any(&self) -> bool {
        self.dropped > 0 || self.rejects > 0
    }
}

/// Works out the [`Omissions`] for each record from the pipelines' running totals.
pub struct Unrecorded {
    own: Pipeline,
    before_spool: Vec<Pipeline>,
    recorded: PipelineCounts,
    /// The counts of `own` at the end of each block at which a commit can end, if more events were
    /// left out than at the mark before.
    marks: Vec<UnrecordedCounts>,
    kept_at_last_block: u64,
    /// The policies that were last seen. To compare them costs less than to hash them.
    policies: Vec<Arc<Policy>>,
    /// The settings for the next record. They list every policy that an unrecorded event can have
    /// met.
    settings: PipelineSettings,
}

impl Unrecorded {
    /// `own` feeds the sink, and its settings include those of `before_spool`.
    pub fn new(own: Pipeline, before_spool: Vec<Pipeline>) -> Self {
        Self {
            policies: policies_of(&own),
            settings: own.processor.settings(),
            own,
            before_spool,
            recorded: PipelineCounts::default(),
            marks: Vec::new(),
            kept_at_last_block: 0,
        }
    }

    fn own_counts(&self) -> UnrecordedCounts {
        UnrecordedCounts::of(std::slice::from_ref(&self.own))
    }

    /// Notes the counts so far. The sink calls this whenever it has taken a block.
    pub fn note_block(&mut self) {
        let (now, last) = (self.own_counts(), self.marks.last().unwrap_or(&self.recorded.own));
        if now.kept > self.kept_at_last_block && now.left_out() != last.left_out() {
            self.marks.push(now);
        }
        self.kept_at_last_block = now.kept;
        self.note_policies();
    }

    /// Notices a policy that SIGHUP has loaded.
    pub fn note_policies(&mut self) {
        let policies = policies_of(&self.own);
        if policies.iter().map(Arc::as_ptr).eq(self.policies.iter().map(Arc::as_ptr)) {
            return;
        }
        self.policies = policies;
        for hash in self.own.processor.settings().policies {
            if !self.settings.policies.contains(&hash) {
                self.settings.policies.push(hash);
            }
        }
    }

    /// The omissions for the record that commits `files`, up to the position that they reach.
    pub fn of_commit(&mut self, files: &[RecordedFile]) -> Omissions {
        let kept = self.recorded.own.kept + files.iter().map(|file| file.rows).sum::<u64>();
        let now = self.own_counts();
        if now.kept <= kept {
            return self.up_to(now);
        }
        let mark = self.marks.iter().rfind(|mark| mark.kept <= kept);
        self.up_to(UnrecordedCounts { kept, ..*mark.unwrap_or(&self.recorded.own) })
    }

    /// The omissions for the record that follows the last commit.
    pub fn of_last_record(&mut self) -> Omissions {
        self.up_to(self.own_counts())
    }

    /// The omissions for a record that moves no position. Only those before a spool count, since
    /// those events are never read again.
    pub fn of_idle_record(&mut self) -> Omissions {
        self.up_to(self.recorded.own)
    }

    fn up_to(&mut self, own: UnrecordedCounts) -> Omissions {
        self.note_policies();
        let (spooled, before) = (UnrecordedCounts::of(&self.before_spool), self.recorded);
        Omissions {
            settings: self.settings.clone(),
            dropped: own.dropped - before.own.dropped + spooled.dropped - before.spooled.dropped,
            rejects: own.rejected - before.own.rejected + spooled.rejected
                - before.spooled.rejected,
            reached: PipelineCounts { own, spooled },
        }
    }

    /// Whether more events were left out before the spool. Such events cause no commit by
    /// themselves.
    pub fn has_omissions_before_spool(&self) -> bool {
        UnrecordedCounts::of(&self.before_spool).left_out() != self.recorded.spooled.left_out()
    }

    /// Notes that a record with `omissions` has been committed.
    pub fn mark_recorded(&mut self, omissions: &Omissions) {
        self.recorded = omissions.reached;
        self.marks.retain(|mark| mark.kept > omissions.reached.own.kept);
        if self.recorded.own == self.own_counts() {
            self.policies = policies_of(&self.own);
            self.settings = self.own.processor.settings();
        }
    }

    /// Forgets what was read since the last commit, as all that is about to be read again.
    pub fn start_over(&mut self) {
        self.recorded.own = self.own_counts();
        self.marks.clear();
    }
}

fn policies_of(pipeline: &Pipeline) -> Vec<Arc<Policy>> {
    let processors =
        std::iter::successors(Some(&*pipeline.processor), |processor| processor.common.as_deref());
    processors.filter_map(|processor| processor.policy()).collect()
}

//! The one thread that stores batches and answers for them. As all of them pass through here in
//! turn, a resend is known even while its first copy is in flight.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::sync::oneshot;

use super::budget::BudgetShare;
use super::intake::ReceivedBatch;
use super::metrics::{Counters, Probes};
use super::refusal::RequestRefusal;
use crate::input::spool::{BatchId, RecentBatches, SpoolWriter};
use crate::output::StdoutStyle;
use crate::pipeline::{Pipeline, Processor};
use crate::sys::signals::Stop;

/// How often an idle recorder looks for segments to free.
const TICK: Duration = Duration::from_millis(50);

/// Removing a segment can hold up the disk for as long as several syncs, and a commit frees dozens.
/// So each removal is followed by a pause this many times as long, unless room is short.
const PAUSE_PER_FREEING_TIME: u32 = 4;

/// The pause is limited, so that one stalled removal cannot put off the rest while the spool fills.
const MAX_FREEING_PAUSE: Duration = Duration::from_millis(250);

/// How long a failed batch makes the server unready. It has to end by itself, since an unready
/// server gets no requests, and only a request can show that the fault is over.
const UNREADY_FOR: Duration = Duration::from_secs(10);

/// Where a batch is put before it is acknowledged.
pub enum BatchDestination<'a> {
    /// The spool, with the processors of the outputs that read it.
    Spool(&'a mut SpoolWriter, Vec<Arc<Processor>>),
    /// The events are put in this style, and then given to the function that prints.
    Stdout(StdoutStyle, Print<'a>),
}

type Print<'a> = Box<dyn FnMut(&[u8]) -> Result<()> + Send + 'a>;

pub struct RecordJob {
    pub id: BatchId,
    pub batch: ReceivedBatch,
    pub answer: oneshot::Sender<Result<(), RequestRefusal>>,
    pub _share: BudgetShare,
}

pub struct Recorder<'a> {
    pub recent: &'a mut RecentBatches,
    pub pipeline: Pipeline,
    pub counters: Arc<Counters>,
    pub probes: Arc<Probes>,
    pub stop: Stop,
    /// When storing a batch last failed. Storing a batch or freeing a segment clears it.
    pub failed_at: Option<Instant>,
}

impl Recorder<'_> {
    /// Runs until all senders are gone, or stdout fails.
    pub fn run(&mut self, jobs: Receiver<RecordJob>, mut storage: BatchDestination) -> Result<()> {
        let (mut waiting, mut free_at) = (Vec::new(), None::<Instant>);
        loop {
            let mut spool = match &mut storage {
                BatchDestination::Spool(spool, _) => Some(spool),
                BatchDestination::Stdout(..) => None,
            };
            if let Some(spool) = &mut spool {
                if free_at.is_none_or(|at| at <= Instant::now()) {
                    free_at = self.free_segment(spool);
                }
                if let Err(error) = spool.skip_if_full(self.recent) {
                    self.counters.log.warn("skip", format_args!("{error:#}"));
                }
            }
            let is_in_place = spool.as_ref().is_none_or(|spool| spool.check_in_place().is_ok());
            self.recent.age(Instant::now());
            let is_failing = self.failed_at.is_some_and(|at| at.elapsed() < UNREADY_FOR);
            let is_ready = is_in_place && !is_failing && !self.stop.is_set();
            self.probes.is_ready.store(is_ready, Ordering::Relaxed);
            self.probes.is_healthy.store(is_in_place, Ordering::Relaxed);

            if waiting.is_empty() {
                let until_free = free_at.map(|at| at.saturating_duration_since(Instant::now()));
                match jobs.recv_timeout(until_free.unwrap_or(TICK).min(TICK)) {
                    Ok(job) => waiting.push(job),
                    Err(RecvTimeoutError::Timeout) => continue,
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            }
            waiting.extend(jobs.try_iter());
            // If the spool is gone, resends are refused too, as their first copies went with it.
            let placed = spool.as_ref().map(|spool| spool.check_in_place());
            self.probes.is_healthy.store(!matches!(placed, Some(Err(_))), Ordering::Relaxed);
            if let Some(gone @ Err(_)) = placed {
                waiting.drain(..).for_each(|job| self.answer(job, &gone));
                continue;
            }
            let fresh = self.take_fresh(&mut waiting);
            match &mut storage {
                BatchDestination::Spool(spool, _) => self.spool_all(fresh, spool),
                BatchDestination::Stdout(_, print) => {
                    fresh.into_iter().try_for_each(|job| self.print(job, print))?
                }
            }
        }
    }

    /// Frees one segment of the spool. If there was one to free, returns when to free the next.
    fn free_segment(&mut self, spool: &mut SpoolWriter) -> Option<Instant> {
        let started = Instant::now();
        let has_freed = spool.free_segment(self.recent).unwrap_or_else(|error| {
            self.counters.log.warn("free", format_args!("{error:#}"));
            false
        });
        has_freed.then(|| {
            self.failed_at = None;
            let factor = if spool.is_short_of_room() { 0 } else { PAUSE_PER_FREEING_TIME };
            Instant::now() + (started.elapsed() * factor).min(MAX_FREEING_PAUSE)
        })
    }

    /// Answers resends, and takes out one copy of every other batch. A second copy stays, to be
    /// judged once the fate of the first is known.
    fn take_fresh(&self, waiting: &mut Vec<RecordJob>) -> Vec<RecordJob> {
        for resend in waiting.extract_if(.., |job| self.recent.contains(job.id)) {
            self.counters.resends.inc();
            resend.answer.send(Ok(())).ok();
        }
        let mut ids = HashSet::new();
        waiting.extract_if(.., |job| ids.insert(job.id)).collect()
    }

    fn spool_all(&mut self, jobs: Vec<RecordJob>, spool: &mut SpoolWriter) {
        let (mut group, mut admitted) = (Vec::new(), Vec::new());
        for mut job in jobs {
            if let Some(overflow) = job.batch.overflow.take() {
                let stored = self.keep_rejects(&job).and_then(|()| spool.adopt(overflow));
                self.answer(job, &stored);
                continue;
            }
            let batch = spool.admit(job.id, std::mem::take(&mut job.batch.lines));
            match batch.and_then(|batch| self.keep_rejects(&job).map(|()| batch)) {
                Ok(batch) => {
                    admitted.push(batch);
                    group.push(job);
                }
                Err(error) => self.answer(job, &Err(error)),
            }
        }
        if !group.is_empty() {
            let stored = spool.append(admitted);
            group.into_iter().for_each(|job| self.answer(job, &stored));
        }
    }

    /// Prints a batch. A failure ends the server, since stdout does not recover as a disk does, and
    /// may have been left in mid-line.
    fn print(&mut self, mut job: RecordJob, print: &mut Print) -> Result<()> {
        if let failed @ Err(_) = self.keep_rejects(&job) {
            self.answer(job, &failed);
            return Ok(());
        }
        let written = match job.batch.overflow.take() {
            Some(overflow) => overflow.replay(print),
            None => print(&job.batch.lines),
        };
        if written.is_ok() {
            self.recent.insert(job.id);
            self.recent.save();
        }
        self.answer(job, &written);
        // Dropping the type `StdoutClosed` makes this a failure, which the supervisor will notice.
        written.map_err(|error| anyhow!("{error:#}"))
    }

    fn keep_rejects(&self, job: &RecordJob) -> Result<()> {
        self.pipeline.rejects.report(&job.batch.origin, &job.batch.rejects)
    }

    fn answer(&mut self, job: RecordJob, stored: &Result<()>) {
        if stored.is_ok() {
            self.recent.insert(job.id);
            self.pipeline.totals.add(&job.batch.totals.get());
        }
        self.failed_at = stored.is_err().then(Instant::now);
        // The sender may have gone. It will send the batch again.
        job.answer.send(stored.as_ref().copied().map_err(RequestRefusal::unavailable)).ok();
    }
}

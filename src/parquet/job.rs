//! Encoding as work that the sink hands to a worker.

use std::sync::{Mutex, TryLockError};

use anyhow::{Result, bail};

use super::row_group::{RowGroup, RowsByDay};
use super::rows::Rows;
use crate::sys::failpoint;

/// A row group of even one row takes tens of kilobytes, so only this many are made at a time.
pub const MAX_ENCODED_DAYS: usize = 450;

/// The encoding of some rows. Whoever gets to it first runs it: the worker that was handed it, or
/// the sink that needs it.
pub enum EncodeJob {
    Waiting {
        batches: Vec<Rows>,
        by_day: bool,
    },
    Done(Result<Encoded>),
    /// The sink has the result, or the thread that ran the job has panicked and its rows are gone.
    Taken,
}

pub struct Encoded {
    pub groups: Vec<RowGroup>,
    /// The days beyond [`MAX_ENCODED_DAYS`].
    pub rest: RowsByDay,
}

impl EncodeJob {
    /// Does nothing unless the job is waiting.
    pub fn run(&mut self) {
        *self = match std::mem::replace(self, Self::Taken) {
            Self::Waiting { batches, by_day } => {
                failpoint::may_panic("row-group-encoding");
                let mut rest = RowsByDay::new(batches, by_day);
                Self::Done(
                    rest.encode_days(MAX_ENCODED_DAYS).map(|groups| Encoded { groups, rest }),
                )
            }
            other => other,
        };
    }

    pub fn has_ended(job: &Mutex<Self>) -> bool {
        match job.try_lock() {
            Ok(job) => !matches!(*job, Self::Waiting { .. }),
            Err(TryLockError::Poisoned(_)) => true,
            Err(TryLockError::WouldBlock) => false,
        }
    }

    /// Waits for the worker that is running the job, or else runs it.
    pub fn take_result(job: &Mutex<Self>) -> Result<Encoded> {
        if let Ok(mut job) = job.lock() {
            job.run();
            if let Self::Done(result) = std::mem::replace(&mut *job, Self::Taken) {
                return result;
            }
        }
        bail!("encoding a Parquet row group has failed, so nothing after it is committed")
    }
}

//! An object that `tail` has found in a bucket. It is read like any input, but a failure goes to
//! the caller, who will look at the bucket again.

use std::io;
use std::sync::Arc;

use anyhow::Result;

use super::listed::Missed;
use super::parquet::RowGroupShare;
use super::reading::Reading;
use super::remote::{Remote, RemoteReader};
use super::source::InputSource;
use crate::input::ByteReader;
use crate::parquet::StorageError;
use crate::pipeline::Source;
use crate::storage::bucket::{Bucket, BucketObject};

pub struct FollowedObject(Remote);

/// Why an object cannot be read, however often it is tried.
pub enum ObjectFault {
    /// It has been deleted or replaced since it was listed.
    Changed,
    Unreadable(String),
}

impl FollowedObject {
    pub fn new(bucket: Arc<Bucket>, object: BucketObject) -> Self {
        Self(Remote::new(bucket, object))
    }

    pub fn object(&self) -> &BucketObject {
        &self.0.object
    }

    pub fn name(&self) -> Arc<str> {
        self.0.name()
    }

    /// Gives all its records as lines. Objects are requested ahead in the order of these calls.
    pub fn source(&self, reading: &Arc<Reading>) -> Box<dyn Source> {
        let source =
            InputSource::new(self.0.clone().into_input(), reading.clone(), RowGroupShare::WHOLE);
        Box::new(source.failing_if_missed())
    }

    pub fn bytes_from(&self, offset: u64) -> ByteReader {
        Box::new(RemoteReader::new(self.0.clone(), offset))
    }
}

impl ObjectFault {
    /// Gives `error` back if it is the bucket's or this machine's, and so may pass.
    pub fn of(error: anyhow::Error) -> Result<Self> {
        let may_pass =
            |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<io::Error>() {
                Some(error) => {
                    error.raw_os_error().is_some()
                        || error.get_ref().is_some_and(|it| it.is::<StorageError>())
                }
                None => cause.is::<StorageError>(),
            };
        match Missed::cause_of(&error) {
            Some(Missed::Removed) => Ok(Self::Changed),
            Some(missed) => Ok(Self::Unreadable(missed.to_string())),
            None if error.chain().any(may_pass) => Err(error),
            None => Ok(Self::Unreadable(error.root_cause().to_string())),
        }
    }
}

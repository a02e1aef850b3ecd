//! An open file of format 1.

use std::sync::Arc;

use anyhow::Result;

use super::footer::Footer;
use super::group::GroupReader;
use super::kept::KeptColumns;
use super::partition::PartitionValues;
use super::rows::{Fingerprint, Times};
use super::schema::{AUDIT_ID, RECEIVED_TIME, STAGE_TIME};
use super::search::{self, Found, Numbering};
use super::selected::SelectedRows;
use super::stored::RandomAccess;
use crate::pipeline::{BodyUse, Scan};

pub struct ParquetFile {
    stored: Box<dyn RandomAccess>,
    pub footer: Arc<Footer>,
    partition: PartitionValues,
    /// Where searches find and keep columns, if the file will be known again by its footer.
    pub kept: Option<Arc<KeptColumns>>,
}

impl ParquetFile {
    pub fn open(stored: Box<dyn RandomAccess>) -> Result<Self> {
        let footer = Footer::read(&*stored)?.into();
        Ok(Self::with_footer(stored, footer))
    }

    /// Opens a file whose footer has been read before.
    pub fn with_footer(stored: Box<dyn RandomAccess>, footer: Arc<Footer>) -> Self {
        Self { stored, footer, partition: PartitionValues::default(), kept: None }
    }

    /// Takes the columns that the file lacks from the folders in its `path`. Fails if one is in
    /// neither.
    pub fn complete_from(&mut self, path: &str) -> Result<()> {
        self.partition = PartitionValues::of_path(path);
        self.footer.check_columns(&self.partition)
    }

    fn group(&self, group: usize) -> Result<GroupReader<'_>> {
        GroupReader::new(&*self.stored, &self.footer, &self.partition, group)
    }

    /// The time and the key of each row's fingerprint, which three columns are enough for.
    pub fn keys_in(&self, group: usize) -> Result<Vec<Fingerprint>> {
        let (mut group, mut keys) = (self.group(group)?, Vec::new());
        let all = group.all_rows();
        group.for_each_table(
            &[AUDIT_ID, RECEIVED_TIME, STAGE_TIME],
            &all,
            &mut |table, _, rows| {
                keys.extend(rows.iter().map(|&row| {
                    let time = |column| table.number(column, row as usize);
                    let id = table.string(AUDIT_ID, row as usize).unwrap_or_default();
                    Fingerprint::of_id_and_times(
                        id,
                        Times::new(time(RECEIVED_TIME), time(STAGE_TIME)),
                    )
                }));
            },
        )?;
        Ok(keys)
    }

    /// All rows of a row group.
    pub fn read(&self, group: usize, body_use: BodyUse) -> Result<SelectedRows> {
        let mut group = self.group(group)?;
        group.events(group.all_rows(), body_use)
    }

    /// What `scan` needs of a row group.
    pub fn search(&self, group: usize, scan: &Scan, numbering: Numbering) -> Result<Found> {
        search::search(self.group(group)?, scan, numbering, self.kept.as_deref())
    }
}

//! Rows as Arrow record batches, in the schema of a dataset.

use anyhow::Result;
use arrow_schema::Schema;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::parquet_to_arrow_schema;

use super::row_group::{PARQUET_SCHEMA, encode_row_groups};
use super::rows::Rows;
use super::write::FileWriter;

const BATCH_ROWS: usize = 8192;

pub fn arrow_schema() -> Result<Schema> {
    Ok(parquet_to_arrow_schema(&PARQUET_SCHEMA, None)?)
}

/// The rows go through a Parquet file in memory, so that no cell can differ from a dataset's.
pub fn record_batches(rows: &[Rows]) -> Result<ParquetRecordBatchReader> {
    let mut file = FileWriter::new(Vec::new())?;
    encode_row_groups(rows, false)?.into_iter().try_for_each(|group| file.append(group))?;
    Ok(ParquetRecordBatchReader::try_new(Bytes::from(file.finish()?), BATCH_ROWS)?)
}

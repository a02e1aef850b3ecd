//! Events on stdout as an Arrow IPC stream.

use anyhow::Result;
use arrow_ipc::writer::StreamWriter;

use crate::parquet::{RowEncoder, Rows, arrow_schema, record_batches};
use crate::pipeline::{DeferredWork, Position, Sink};
use crate::sys::stdout::write_stdout;

/// Rows are gathered up to this much memory, since each conversion has a cost for every column.
const GATHERED_BYTES: usize = 4 << 20;

pub struct ArrowStdout {
    /// Writes into a buffer, which is emptied after each record batch.
    stream: StreamWriter<Vec<u8>>,
    gathered: Vec<Rows>,
    gathered_bytes: usize,
}

impl ArrowStdout {
    pub fn new() -> Result<Self> {
        let stream = StreamWriter::try_new(Vec::new(), &arrow_schema()?)?;
        Ok(Self { stream, gathered: Vec::new(), gathered_bytes: 0 })
    }

    fn write_gathered(&mut self) -> Result<()> {
        self.gathered_bytes = 0;
        for batch in record_batches(&std::mem::take(&mut self.gathered))? {
            self.stream.write(&batch?)?;
            write_stdout(self.stream.get_ref())?;
            self.stream.get_mut().clear();
        }
        Ok(())
    }
}

impl Sink for ArrowStdout {
    type Encoder = RowEncoder;

    const STREAMS_TO_STDOUT: bool = true;

    fn encoder(&self) -> RowEncoder {
        RowEncoder::new(None)
    }

    fn write(&mut self, rows: Rows, _: Option<Position>) -> Result<Option<DeferredWork>> {
        if rows.len() > 0 {
            self.gathered_bytes += rows.memory();
            self.gathered.push(rows);
        }
        if self.gathered_bytes >= GATHERED_BYTES {
            self.write_gathered()?;
        }
        Ok(None)
    }

    /// Ends the stream. One without events still gets its schema.
    fn finish(&mut self) -> Result<()> {
        self.write_gathered()?;
        self.stream.finish()?;
        write_stdout(self.stream.get_ref())
    }
}

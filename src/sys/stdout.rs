//! Unbuffered writes to stdout. All output goes through here, so a closed pipe is handled alike.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail};

use super::disk;

/// The reader has gone, as after `| head`. For most commands that is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct StdoutClosed;

/// Stdout as a plain file. Rust's own stdout would search every batch for its last newline.
pub fn stdout_file() -> Result<&'static File> {
    static STDOUT: LazyLock<io::Result<File>> =
        LazyLock::new(|| io::stdout().as_fd().try_clone_to_owned().map(File::from));
    STDOUT.as_ref().map_err(|error| anyhow!("cannot write to stdout: {error}"))
}

/// Writes at once, without a buffer.
pub fn write_stdout(mut bytes: &[u8]) -> Result<()> {
    write_and_advance(&mut bytes)
}

/// Leaves in `rest` what has not been written, so that a caller can go on at that very byte.
pub fn write_and_advance(rest: &mut &[u8]) -> Result<()> {
    let mut stdout = stdout_file()?;
    while !rest.is_empty() {
        match stdout.write(rest) {
            Ok(0) => bail!(StdoutClosed),
            Ok(written) => *rest = &rest[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => bail!(StdoutClosed),
            Err(error) => return Err(error).context("cannot write to stdout"),
        }
    }
    Ok(())
}

/// Makes what was written outlast a power loss, if stdout is a file.
pub fn sync_stdout() -> Result<()> {
    disk::sync_foreign(stdout_file()?).context("cannot sync stdout")
}

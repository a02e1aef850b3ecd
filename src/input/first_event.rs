//! Reading the first line of a log, and the time of the event on it.

use std::io::{self, BufRead, Read};

use super::compression::up_to_damage;
use crate::event::Event;

/// Of a longer first line, only this much counts.
pub const FIRST_LINE_BYTES: u64 = 1 << 20;

pub fn event_time(line: &[u8]) -> Option<i64> {
    Event::parse(line.trim_ascii_end()).ok()?.time()
}

/// Appends the next line, or as much of it as counts.
pub fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    up_to_damage(text.take(FIRST_LINE_BYTES).read_until(b'\n', line)).map(drop)
}

/// Skips the run of NULs (the *hole*) that copy-and-truncate leaves, and returns its length.
pub fn skip_hole(text: &mut impl BufRead) -> io::Result<u64> {
    static NULS: [u8; 8192] = [0; 8192];
    let mut length = 0;
    loop {
        // A hole is as long as all that its writer wrote before, so it is compared in bulk.
        let nuls = match text.fill_buf()? {
            bytes if NULS.starts_with(bytes) => bytes.len(),
            bytes => bytes.iter().take_while(|&&byte| byte == 0).count(),
        };
        if nuls == 0 {
            return Ok(length);
        }
        text.consume(nuls);
        length += nuls as u64;
    }
}

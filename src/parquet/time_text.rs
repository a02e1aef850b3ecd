//! Times as JSON strings, as [`time::write`] spells them.

use crate::event::time::{self, MICROS_PER_SECOND};

/// Every time before this one has a year of four digits that jiff can hold.
const YEAR_9892: i64 = 250_000_000_000 * MICROS_PER_SECOND;

const SPELLING: &[u8; 29] = br#""1970-01-01T00:00:00.000000Z""#;
const SECONDS_AT: usize = r#""1970-01-01T00:00:"#.len();

/// Neighbours in a log share their minute, so its text is kept.
pub struct TimeWriter {
    /// The start of the minute that `text` has.
    minute: i64,
    text: [u8; SPELLING.len()],
}

impl Default for TimeWriter {
    fn default() -> Self {
        Self { minute: 0, text: *SPELLING }
    }
}

impl TimeWriter {
    #[inline]
    pub fn write(&mut self, out: &mut Vec<u8>, micros: i64) {
        if !(self.minute..self.minute + 60 * MICROS_PER_SECOND).contains(&micros) {
            return self.write_in_full(out, micros);
        }
        let within = (micros - self.minute) as u32;
        let pairs = [within / 1_000_000, within / 10_000 % 100, within / 100 % 100, within % 100];
        let [[a, b], [c, d], [e, f], [g, h]] =
            pairs.map(|pair| [b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8]);
        let start = out.len();
        out.extend_from_slice(&self.text);
        out[start + SECONDS_AT..][..9].copy_from_slice(&[a, b, b'.', c, d, e, f, g, h]);
    }

    fn write_in_full(&mut self, out: &mut Vec<u8>, micros: i64) {
        let start = out.len();
        out.push(b'"');
        time::write(out, micros);
        out.push(b'"');
        if (0..YEAR_9892).contains(&micros) {
            self.minute = micros - micros % (60 * MICROS_PER_SECOND);
            self.text.copy_from_slice(&out[start..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{TimeWriter, YEAR_9892, time};

    #[test]
    fn neighbouring_times_are_spelled_as_each_is_alone() {
        let (mut random, mut writer) = (fastrand::Rng::with_seed(1), TimeWriter::default());
        let last = jiff::Timestamp::MAX.as_microsecond();
        for around in [0, 1_772_323_200_000_000, YEAR_9892, last, i64::MAX, i64::MIN] {
            for _ in 0..500 {
                let micros = around.saturating_add(random.i64(-90_000_000..90_000_000));
                let (mut written, mut expected) = (Vec::new(), b"\"".to_vec());
                writer.write(&mut written, micros);
                time::write(&mut expected, micros);
                expected.push(b'"');
                assert_eq!(written, expected);
            }
        }
    }
}

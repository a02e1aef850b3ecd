//! Decodes Parquet's encoding for levels and dictionary keys: runs of one value, and bit-packed
//! groups of eight. The parquet crate has it too, but not in its stable API.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

/// Eight values of up to this width lie within one `u64`, at whichever bit they start.
const NARROW_BITS: usize = 7;

#[derive(Default)]
pub struct Runs {
    bytes: Bytes,
    /// The width of a value, which is at most 32.
    bits: usize,
    /// The offset in `bytes` of the next run's header.
    next_header: usize,
    run: EncodedRun,
    /// How many values of `run` have not been taken.
    left: usize,
}

#[derive(Clone, Copy)]
enum EncodedRun {
    Repeated(u32),
    /// Bit-packed values, with the offset of the next one in bits.
    Packed(usize),
}

impl Default for EncodedRun {
    fn default() -> Self {
        Self::Repeated(0)
    }
}

impl Runs {
    pub fn new(bytes: Bytes, bits: u8) -> Result<Self> {
        ensure!(bits <= 32, "its keys are {bits} bits wide");
        Ok(Self { bytes, bits: bits.into(), ..Self::default() })
    }

    /// The values must be at most eight bits wide.
    pub fn read_levels(&mut self, out: &mut [u8]) -> Result<()> {
        self.read(out, |value| value.try_into().unwrap_or(u8::MAX))
    }

    pub fn read_keys(&mut self, out: &mut [u32]) -> Result<()> {
        self.read(out, |value| value)
    }

    #[inline(always)]
    fn read<T: From<u8> + Copy>(
        &mut self,
        mut out: &mut [T],
        narrow: impl Fn(u32) -> T + Copy,
    ) -> Result<()> {
        while !out.is_empty() {
            let (run, count) = self.take(out.len())?;
            let part;
            (part, out) = out.split_at_mut(count);
            match run {
                EncodedRun::Repeated(value) => part.fill(narrow(value)),
                EncodedRun::Packed(at) => self.unpack(at, part, narrow),
            }
        }
        Ok(())
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.take(count)?.1;
        }
        Ok(())
    }

    /// Passes over values of one bit, and returns how many of them are 1.
    pub fn skip_counting_ones(&mut self, mut count: usize) -> Result<usize> {
        const BITS_AT_ONCE: usize = 56;
        let mut ones = 0;
        while count > 0 {
            let (run, taken) = self.take(count)?;
            count -= taken;
            match run {
                EncodedRun::Repeated(value) => {
                    ensure!(value <= 1, "a level is too high");
                    ones += value as usize * taken;
                }
                EncodedRun::Packed(start) => {
                    for at in (start..start + taken).step_by(BITS_AT_ONCE) {
                        let mask = (1 << BITS_AT_ONCE.min(start + taken - at)) - 1;
                        ones += (word_at(&self.bytes, at) & mask).count_ones() as usize;
                    }
                }
            }
        }
        Ok(ones)
    }

    /// Takes up to `most` values out of one run, and says how many that were.
    #[inline]
    fn take(&mut self, most: usize) -> Result<(EncodedRun, usize)> {
        while self.left == 0 {
            self.start_run().context("a page has fewer values than its header says")?;
        }
        let (run, count) = (self.run, most.min(self.left));
        self.left -= count;
        if let EncodedRun::Packed(at) = &mut self.run {
            *at += count * self.bits;
        }
        Ok((run, count))
    }

    fn start_run(&mut self) -> Option<()> {
        let rest = self.bytes.get(self.next_header..)?;
        let header_bytes = 1 + rest.iter().take(5).position(|byte| byte & 0x80 == 0)?;
        let (header, rest) = rest.split_at(header_bytes);
        let header = header.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        let (length, start) = (header >> 1, self.next_header + header_bytes);
        if header & 1 == 0 {
            let value = rest.get(..self.bits.div_ceil(8))?;
            let number = value.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
            (self.run, self.left) = (EncodedRun::Repeated(number), length);
            self.next_header = start + value.len();
        } else {
            // Some writers leave out the padding of the last group.
            let stored = (8 * rest.len()).checked_div(self.bits).unwrap_or(usize::MAX);
            (self.run, self.left) = (EncodedRun::Packed(8 * start), stored.min(8 * length));
            self.next_header = start + length * self.bits;
        }
        Some(())
    }

    #[inline(always)]
    fn unpack<T: From<u8>>(&self, mut at: usize, mut out: &mut [T], narrow: impl Fn(u32) -> T) {
        let (bytes, bits) = (&self.bytes[..], self.bits);
        let mask = |values: usize| (1_u64 << (values * bits)) - 1;
        if bits <= NARROW_BITS {
            let (four, two, one) = (mask(4), mask(2) * 0x1_0000_0001, mask(1) * 0x1_0001_0001_0001);
            let groups;
            (groups, out) = out.as_chunks_mut::<8>();
            for group in groups {
                // Each step moves the upper half of every bunch of values to a place of its own.
                let word = word_at(bytes, at);
                let word = word & four | (word >> (4 * bits) & four) << 32;
                let word = word & two | (word >> (2 * bits) & two) << 16;
                let word = word & one | (word >> bits & one) << 8;
                *group = word.to_le_bytes().map(T::from);
                at += 8 * bits;
            }
        }
        let one = mask(1);
        for value in out {
            *value = narrow((word_at(bytes, at) & one) as u32);
            at += bits;
        }
    }
}

/// Reads at least 57 bits, from `bit` on. Bits past the end of `bytes` are 0.
#[inline(always)]
fn word_at(bytes: &[u8], bit: usize) -> u64 {
    let word = match bytes.get(bit / 8..bit / 8 + 8).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => last_word(bytes, bit / 8),
    };
    word >> (bit % 8)
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    rest.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::Runs;
    use crate::parquet::hybrid;

    #[test]
    fn what_was_encoded_comes_back_in_pieces_of_any_length() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in 1..=32 {
            let mut values = Vec::new();
            while values.len() < 2000 {
                let repeats = if random.u8(..50) == 0 { 100 } else { 1 };
                values.extend(std::iter::repeat_n(random.u32(..) >> (32 - bits), repeats));
            }
            let mut bytes = Vec::new();
            hybrid::encode(&mut bytes, &values, bits);
            let mut runs = Runs::new(bytes.into(), bits as u8).unwrap();
            let mut rest = &values[..];
            while !rest.is_empty() {
                let expected;
                (expected, rest) = rest.split_at(random.usize(..90).min(rest.len()));
                let mut keys = vec![0; expected.len()];
                if bits == 1 && random.bool() {
                    let ones = runs.skip_counting_ones(expected.len()).unwrap();
                    assert_eq!(ones as u32, expected.iter().sum::<u32>());
                } else if random.bool() {
                    runs.skip(expected.len()).unwrap();
                } else {
                    runs.read_keys(&mut keys).unwrap();
                    assert_eq!(keys, expected, "{bits} bits");
                }
            }
            assert!(runs.skip(8).is_err(), "only padding may follow");
        }
    }
}

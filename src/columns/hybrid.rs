//! Parquet's encoding for levels and dictionary keys: runs of one value, and bit-packed groups of
//! eight. The parquet crate has it too, but not in its stable API.

/// A shorter run would save little, and would keep zstd from seeing repeats in the packed bytes.
const SHORTEST_RUN: usize = 32;

/// The width of values up to `highest`.
pub fn bits_for(highest: u32) -> u32 {
    (u32::BITS - highest.leading_zeros()).max(1)
}

pub fn encode<T: Copy + Eq + Into<u32>>(out: &mut Vec<u8>, values: &[T], bits: u32) {
    let (mut unwritten, mut at) = (0, 0);
    while let Some(window) = values.get(at..at + SHORTEST_RUN) {
        let value = window[0];
        if window.iter().fold(false, |differs, &other| differs | (other != value)) {
            at += SHORTEST_RUN;
            continue;
        }
        write_packed(out, &values[unwritten..at], bits);
        let length =
            values[at..].iter().position(|&other| other != value).unwrap_or(values.len() - at);
        write_varint(out, length << 1);
        out.extend_from_slice(&value.into().to_le_bytes()[..bits.div_ceil(8) as usize]);
        at += length;
        unwritten = at;
    }
    write_packed(out, &values[unwritten..], bits);
}

/// Pads to a whole group, so only the last values of a page may be fewer than a multiple of eight.
fn write_packed<T: Copy + Into<u32>>(out: &mut Vec<u8>, values: &[T], bits: u32) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(8);
    write_varint(out, groups << 1 | 1);
    let end = out.len() + groups * bits as usize;
    let (mut pending, mut pending_bits) = (0_u64, 0);
    for &value in values {
        pending |= u64::from(value.into()) << pending_bits;
        pending_bits += bits;
        if pending_bits >= 32 {
            out.extend_from_slice(&(pending as u32).to_le_bytes());
            (pending, pending_bits) = (pending >> 32, pending_bits - 32);
        }
    }
    out.extend_from_slice(&pending.to_le_bytes());
    out.resize(end, 0);
}

fn write_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_packed_from_the_lowest_bit_and_long_runs_are_counted() {
        let mut out = Vec::new();
        super::encode(&mut out, &[0_u8, 1, 2, 3, 4, 5, 6, 7, 7], 3);
        assert_eq!(out, [0b101, 0b1000_1000, 0b1100_0110, 0b1111_1010, 7, 0, 0]);

        out.clear();
        super::encode(&mut out, &[vec![300_u32; 100], vec![1]].concat(), 9);
        assert_eq!(out, [200, 1, 44, 1, 0b11, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}

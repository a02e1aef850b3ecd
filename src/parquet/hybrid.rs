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
        if !is_run_of(value, window) {
            at += SHORTEST_RUN;
            continue;
        }
        write_packed(out, &values[unwritten..at], bits);
        let windows = values[at..].chunks_exact(SHORTEST_RUN);
        let mut length = SHORTEST_RUN * windows.take_while(|next| is_run_of(value, next)).count();
        length += values[at + length..].iter().take_while(|&&other| other == value).count();
        write_varint(out, length << 1);
        out.extend_from_slice(&value.into().to_le_bytes()[..bits.div_ceil(8) as usize]);
        at += length;
        unwritten = at;
    }
    write_packed(out, &values[unwritten..], bits);
}

/// This has no early exit, so that the compiler vectorises it.
#[inline(always)]
fn is_run_of<T: Copy + Eq>(value: T, window: &[T]) -> bool {
    window.iter().fold(true, |is_run, &other| is_run & (other == value))
}

/// Pads to a whole group, so only the last values of a page may be fewer than a multiple of eight.
fn write_packed<T: Copy + Into<u32>>(out: &mut Vec<u8>, values: &[T], bits: u32) {
    if values.is_empty() {
        return;
    }
    let groups = values.len().div_ceil(8);
    write_varint(out, groups << 1 | 1);
    let end = out.len() + groups * bits as usize;
    let (whole_groups, last_values) = values.as_chunks();
    let values = if pack_groups(out, whole_groups, bits) { last_values } else { values };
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

/// Returns `false`, and writes nothing, for a width that has no loop of its own.
fn pack_groups<T: Copy + Into<u32>>(out: &mut Vec<u8>, groups: &[[T; 8]], bits: u32) -> bool {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match bits {
                $($width => pack_groups_of_width::<T, $width>(out, groups),)*
                _ => return false,
            }
        };
    }
    by_width!(1 2 3 4 8 9 10 11 12 13 14 15 16);
    true
}

/// The width is a constant, so that all shifts are constants and no branch is left.
fn pack_groups_of_width<T: Copy + Into<u32>, const BITS: usize>(
    out: &mut Vec<u8>,
    groups: &[[T; 8]],
) {
    let start = out.len();
    out.resize(start + groups.len() * BITS, 0);
    for (bytes, group) in out[start..].as_chunks_mut::<BITS>().0.iter_mut().zip(groups) {
        let mut packed = 0_u128;
        for (index, &value) in group.iter().enumerate() {
            packed |= u128::from(value.into()) << (index * BITS);
        }
        bytes.copy_from_slice(&packed.to_le_bytes()[..BITS]);
    }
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

    #[test]
    fn every_width_puts_each_bit_in_its_place() {
        let mut random = fastrand::Rng::with_seed(1);
        for (bits, count) in (1..=32).flat_map(|bits| [1, 8, 27].map(|count| (bits, count))) {
            let values: Vec<_> = (0..count).map(|_| random.u32(..) >> (32 - bits)).collect();
            let mut expected = vec![0; values.len().div_ceil(8) * bits];
            for at in 0..count * bits {
                expected[at / 8] |= ((values[at / bits] >> (at % bits)) as u8 & 1) << (at % 8);
            }
            let mut out = Vec::new();
            super::encode(&mut out, &values, bits as u32);
            assert_eq!(out[1..], expected, "{count} values of {bits} bits");
        }
    }
}

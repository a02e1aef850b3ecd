//! A list of numbers of which a few are common, as one byte for each. zstd's Huffman codes then come
//! close to the entropy, and decoding is one lookup.
//!
//! A number is of one of two kinds, which its reader knows. Each kind has its own common numbers.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};

/// The code of a number that is not among the common ones, and so stands in a list of its own.
const ESCAPE: u8 = u8::MAX;

/// Larger numbers are never common, which bounds the table that counts them.
const COMMON_BELOW: u32 = 1 << 14;

/// A rarer number takes more room among the common ones than it saves.
const FEWEST_USES: u32 = 3;

/// Appends the sections that [`decode`] reads. Each has bytes of its own frequencies.
pub fn encode(
    figures: &[impl Copy + Into<u32>],
    kinds: impl Iterator<Item = bool> + Clone,
    sections: &mut Vec<Vec<u8>>,
) {
    let all = || figures.iter().map(|&figure| figure.into());
    let highest = all().map(|it: u32| if it < COMMON_BELOW { it } else { 0 }).max().unwrap_or(0);
    let mut counts = vec![[0_u32; 2]; highest as usize + 1];
    for (figure, kind) in all().zip(kinds.clone()) {
        counts
            .get_mut(figure as usize)
            .into_iter()
            .for_each(|counts| counts[usize::from(kind)] += 1);
    }
    let (mut head, mut code_of) = (Vec::new(), vec![[ESCAPE; 2]; counts.len()]);
    for kind in 0..2 {
        let mut common =
            Vec::from_iter((0..counts.len()).filter(|&it| counts[it][kind] >= FEWEST_USES));
        common.sort_by_key(|&figure| std::cmp::Reverse(counts[figure][kind]));
        common.truncate(ESCAPE.into());
        head.push(common.len() as u8);
        for (code, figure) in (0..ESCAPE).zip(common) {
            code_of[figure][kind] = code;
            head.put_u16_le(figure as u16);
        }
    }
    let code = |(figure, kind): (u32, bool)| {
        code_of.get(figure as usize).map_or(ESCAPE, |it| it[usize::from(kind)])
    };
    let codes = Vec::from_iter(all().zip(kinds).map(code));
    let rare: Vec<u32> =
        Vec::from_iter(memchr::memchr_iter(ESCAPE, &codes).map(|place| figures[place].into()));
    sections.extend([head, codes]);
    sections.extend((0..4).map(|byte| rare.iter().map(|it| it.to_le_bytes()[byte]).collect()));
}

/// Takes one list off the start of `bytes`. It has as many numbers as there are `kinds`.
#[inline]
pub fn decode(bytes: &mut &[u8], kinds: impl ExactSizeIterator<Item = bool>) -> Result<Vec<u32>> {
    let mut common = [[0_u32; 256]; 2];
    for common in &mut common {
        for figure in &mut common[..bytes.try_get_u8()?.into()] {
            *figure = bytes.try_get_u16_le()?.into();
        }
    }
    let codes = bytes.split_off(..kinds.len()).context("the figures are cut short")?;
    let figure = |(&code, kind): (&u8, bool)| common[usize::from(kind)][usize::from(code)];
    let mut figures = Vec::from_iter(codes.iter().zip(kinds).map(figure));

    let count = memchr::memchr_iter(ESCAPE, codes).count();
    ensure!(4 * count <= bytes.len(), "a rare figure is missing");
    for (index, place) in memchr::memchr_iter(ESCAPE, codes).enumerate() {
        figures[place] = u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[byte * count + index]));
    }
    bytes.advance(4 * count);
    Ok(figures)
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_of_any_spread_come_back_one_after_the_other() {
        let mut random = fastrand::Rng::with_seed(1);
        let list = |(length, bits): (usize, u32)| {
            Vec::from_iter((0..length).map(|_| random.u32(..) >> random.u32(32 - bits..32)))
        };
        let mut lists = Vec::from([(0, 1), (1, 32), (5000, 4), (5000, 12), (5000, 32)].map(list));
        // This one has more common figures than there are codes.
        lists.push(Vec::from_iter((0..50_000).map(|place| place % 401)));
        let (kinds, mut sections) =
            (|list: &[u32]| (0..list.len()).map(|place| place % 3 == 0), Vec::new());
        lists.iter().for_each(|list| super::encode(list, kinds(list), &mut sections));
        let all = sections.concat();
        let mut rest = &all[..];
        for list in &lists {
            assert_eq!(&super::decode(&mut rest, kinds(list)).unwrap(), list);
        }
        assert!(rest.is_empty() && super::decode(&mut &all[..11], kinds(&lists[2])).is_err());
    }
}

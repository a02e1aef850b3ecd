//! A list of numbers of which a few are common, as one byte for each. zstd's Huffman codes then come
//! close to the entropy, and decoding is one lookup.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};

/// The code of a number that is not among the common ones, and so stands in a list of its own.
const ESCAPE: u8 = u8::MAX;

/// Larger numbers are never common, which bounds the table that counts them.
const COMMON_BELOW: u32 = 1 << 16;

/// Appends the sections that [`decode`] reads. Each has bytes of its own frequencies.
pub fn encode(figures: &[u32], sections: &mut Vec<Vec<u8>>) {
    let highest = figures.iter().copied().filter(|&it| it < COMMON_BELOW).max().unwrap_or(0);
    let mut counts = vec![0_u32; highest as usize + 1];
    for &figure in figures {
        counts.get_mut(figure as usize).into_iter().for_each(|count| *count += 1);
    }
    let mut common = Vec::from_iter((0..=highest).filter(|&it| counts[it as usize] > 1));
    common.sort_by_key(|&figure| std::cmp::Reverse(counts[figure as usize]));
    common.truncate(ESCAPE.into());
    let mut code_of = vec![ESCAPE; counts.len()];
    (0..).zip(&common).for_each(|(code, &figure)| code_of[figure as usize] = code);

    let code = |figure: &u32| code_of.get(*figure as usize).copied().unwrap_or(ESCAPE);
    let rare = Vec::from_iter(figures.iter().copied().filter(|it| code(it) == ESCAPE));
    let mut head = Vec::new();
    [figures.len(), common.len(), rare.len()].iter().for_each(|&it| head.put_u32_le(it as u32));
    common.iter().for_each(|&figure| head.put_u16_le(figure as u16));
    sections.extend([head, figures.iter().map(code).collect()]);
    sections.extend((0..4).map(|byte| rare.iter().map(|it| it.to_le_bytes()[byte]).collect()));
}

/// Takes one list off the start of `bytes`.
pub fn decode(bytes: &mut &[u8]) -> Result<Vec<u32>> {
    let mut length = || bytes.try_get_u32_le().map(|length| length as usize);
    let (count, common_count, rare_count) = (length()?, length()?, length()?);
    let mut common = [0_u32; 256];
    for figure in common.get_mut(..common_count).context("too many figures are common")? {
        *figure = bytes.try_get_u16_le()?.into();
    }
    let codes = bytes.split_off(..count).context("the figures are cut short")?;
    let rare = bytes.split_off(..4 * rare_count).context("the figures are cut short")?;

    let mut figures = Vec::from_iter(codes.iter().map(|&code| common[usize::from(code)]));
    for (index, place) in memchr::memchr_iter(ESCAPE, codes).enumerate() {
        ensure!(index < rare_count, "a rare figure is missing");
        figures[place] =
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| rare[byte * rare_count + index]));
    }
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
        let lists = [(0, 1), (1, 32), (5000, 4), (5000, 12), (5000, 32)].map(list);
        let mut sections = Vec::new();
        lists.iter().for_each(|list| super::encode(list, &mut sections));
        let all = sections.concat();
        let mut rest = &all[..];
        for list in lists {
            assert_eq!(super::decode(&mut rest).unwrap(), list);
        }
        assert!(rest.is_empty() && super::decode(&mut &all[..11]).is_err());
    }
}

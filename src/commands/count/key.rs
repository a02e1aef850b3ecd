//! The values of a row as one string of bytes, which sorts as the list of the values does.
//!
//! Each byte of a value is stored plus one, and a 0 ends the value. UTF-8 has no byte 255.

/// Values that are shown alike must share a row, so invalid UTF-8 is replaced here.
#[inline]
pub fn push_value(key: &mut Vec<u8>, value: &[u8]) {
    let text;
    let valid = if value.is_ascii() {
        value
    } else {
        text = String::from_utf8_lossy(value);
        text.as_bytes()
    };
    key.extend(valid.iter().map(|byte| byte + 1));
    key.push(0);
}

/// Splits `key` into the stored form of each value, including the 0 that ends it.
pub fn parts(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split_inclusive(|&byte| byte == 0)
}

pub fn values(key: &[u8]) -> impl Iterator<Item = String> {
    parts(key).map(|part| {
        let bytes = part[..part.len() - 1].iter().map(|byte| byte - 1).collect();
        String::from_utf8(bytes).expect("only valid text is pushed")
    })
}

/// Splits `bytes` behind the key at its start, which has so many values.
pub fn split_after(bytes: &[u8], values: usize) -> (&[u8], &[u8]) {
    bytes.split_at(parts(bytes).take(values).map(<[u8]>::len).sum())
}

/// Appends numbers so that their bytes sort as they do.
#[inline]
pub fn push_words(out: &mut Vec<u8>, words: &[u64]) {
    words.iter().for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
}

/// Splits `N` numbers that [`push_words`] has written off the start of `bytes`.
pub fn split_words<const N: usize>(bytes: &[u8]) -> ([u64; N], &[u8]) {
    let (words, rest) = bytes.split_at(N * size_of::<u64>());
    (std::array::from_fn(|index| u64::from_be_bytes(words.as_chunks().0[index])), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_give_their_values_back_and_sort_as_those_do() {
        let texts = ["", "\0", "\u{1}", "a", "a\0", "a\0b", "ab", "é", "\u{10ffff}"];
        let rows = Vec::from_iter(texts.iter().flat_map(|&one| texts.map(|other| [one, other])));
        let keys = Vec::from_iter(rows.iter().map(|row| {
            let mut key = Vec::new();
            row.iter().for_each(|value| push_value(&mut key, value.as_bytes()));
            assert_eq!(Vec::from_iter(values(&key)), row);
            key
        }));
        assert!(rows.is_sorted() && keys.is_sorted_by(|one, next| one < next));
    }
}

//! Finds where a value ends in text that arrives piece by piece.

use super::scan::find_special;

/// Follows strings and brackets only. It does not check the grammar, so that one broken item of a
/// list can be set aside without losing those behind it.
#[derive(Debug, Default, Clone)]
pub struct Extent {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Extent {
    /// Takes the next piece of one value; the first piece starts at the value's first byte. If the
    /// value ends in this piece, returns how many of the piece's bytes belong to it.
    pub fn feed(&mut self, piece: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            if self.after_backslash {
                piece.get(at)?;
                (at, self.after_backslash) = (at + 1, false);
            }
            if self.in_string {
                at = find_special(piece, at);
                match piece.get(at)? {
                    b'"' if self.depth == 0 => return Some(at + 1),
                    b'"' => self.in_string = false,
                    b'\\' => self.after_backslash = true,
                    _ => {}
                }
            } else {
                match piece.get(at)? {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' | b',' | ..=b' ' if self.depth == 0 => return Some(at),
                    b'}' | b']' if self.depth == 1 => return Some(at + 1),
                    b'}' | b']' => self.depth -= 1,
                    _ => {}
                }
            }
            at += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::json::tests::{any_json, seeded};

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn finds_the_end_however_the_text_is_cut(value in any_json(), size in 1..40usize) {
            let text = format!("{value:#},1]");
            let mut extent = super::Extent::default();
            let mut pieces = text.as_bytes().chunks(size).enumerate();
            let end = pieces.find_map(|(index, piece)| Some(index * size + extent.feed(piece)?));
            prop_assert_eq!(end, Some(text.len() - 3));
        }
    }
}

//! Breaks lines that are wider than the terminal. Nothing is cut, since a command's end may matter.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The rest of a line is indented this much further than its start.
const HANGING_INDENT: usize = 4;

pub fn wrapped(text: &str, width: usize) -> String {
    let mut out = String::with_capacity(text.len());
    for line in text.lines() {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let indent = (indent + HANGING_INDENT).min(width / 3);
        let (mut rest, mut room) = (line, width);
        while rest.width() > room {
            let (start, end) = rest.split_at(break_in(rest, room));
            out += start.trim_end();
            out += &format!("\n{:indent$}", "");
            (rest, room) = (end.trim_start_matches(' '), width - indent);
        }
        out += rest;
        out.push('\n');
    }
    out
}

/// Where to break `text`, so that what comes before fits: between two cells, between two words, or
/// else within a word.
fn break_in(text: &str, room: usize) -> usize {
    let mut used = 0;
    let is_past = |&(at, letter): &(usize, char)| {
        used += letter.width().unwrap_or(0);
        used > room && at > 0
    };
    let end = text.char_indices().find(is_past).map_or(text.len(), |(at, _)| at);
    let last = |gap| text[..end].trim_end().rfind(gap).filter(|&at| at > end / 2);
    if text[end..].starts_with("  ") {
        end
    } else {
        last("  ").or_else(|| last(" ")).unwrap_or(end)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_breaks_between_cells_then_words_then_letters_and_loses_nothing() {
        let wrapped = super::wrapped(
            "  12  alice smith  kubectl get pods\nひらがなひらがなひらがなひ\nfits\n",
            24,
        );
        assert_eq!(
            wrapped,
            "  12  alice smith\n      kubectl get pods\nひらがなひらがなひらがな\n    ひ\nfits\n"
        );
    }
}

//! Where the server's YAML (go-yaml 2, a port of libyaml) differs from the YAML 1.2 of our parser.

use std::ops::Range;

use serde_saphyr::granit_parser::ScalarStyle;

use super::characters::line_at;
use super::tree::{YamlData, syntax_error};
use crate::diagnostic::Diagnostic;

/// The type of an unquoted scalar, by YAML 1.1. Dates and `1:30` stay strings. `None` for
/// infinity and NaN, which the server cannot turn into JSON.
pub fn resolve(text: &str) -> Option<YamlData> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => YamlData::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            YamlData::Bool(true, text.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            YamlData::Bool(false, text.into())
        }
        ".nan" | ".NaN" | ".NAN" => return None,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
        _ if is_number(text) => YamlData::Number(text.into()),
        _ => YamlData::String { text: text.into(), verbatim: false },
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn is_number(text: &str) -> bool {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return false;
    }
    let plain = text.replace('_', "").to_ascii_lowercase();
    let in_radix = |(prefix, radix)| {
        let digits = unsigned(&plain).strip_prefix(prefix);
        digits.is_some_and(|digits| u64::from_str_radix(digits, radix).is_ok())
    };
    [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(in_radix)
        || plain.parse().is_ok_and(f64::is_finite)
}

/// Why the server would refuse a scalar that is written as `source`, and the fix.
pub fn scalar_fault(
    source: &str,
    style: ScalarStyle,
    in_flow: bool,
) -> Option<(&'static str, &'static str)> {
    let has_indicator = source.contains('?') || source.starts_with(':');
    match style {
        ScalarStyle::Plain { .. } if in_flow && has_indicator => Some((
            "a ? or a leading : cannot stand unquoted in brackets",
            "put the value in quotes",
        )),
        ScalarStyle::DoubleQuoted { .. } if source.replace(r"\\", "").contains(r"\/") => {
            Some((r"the server's YAML has no escape \/", "write / alone"))
        }
        _ => None,
    }
}

pub fn check_control_characters(text: &str) -> Result<(), Diagnostic> {
    let refused = |character: char| {
        (character.is_control() && !matches!(character, '\t' | '\n' | '\r' | '\u{85}'))
            || matches!(character, '\u{fffe}' | '\u{ffff}')
    };
    let Some((at, character)) = text.char_indices().find(|&(_, each)| refused(each)) else {
        return Ok(());
    };
    let cause = format!("YAML allows no control character U+{:04X}", u32::from(character));
    Err(syntax_error(line_at(text, at), cause, "delete it"))
}

/// The server refuses a tab before a line's content, even before a comment or on a blank line.
/// `exempt` are the ranges of scalars and brackets, in order.
pub fn check_tabs(text: &str, exempt: &[Range<usize>]) -> Result<(), Diagnostic> {
    let mut start = 0;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let indent = line.len() - line.trim_start_matches([' ', '-']).len();
        let tab = start + indent;
        let around = exempt.get(exempt.partition_point(|range| range.end <= tab));
        if line[indent..].starts_with('\t')
            && !line.starts_with("---")
            && !around.is_some_and(|range| range.contains(&tab))
        {
            return Err(syntax_error(
                index + 1,
                "YAML cannot be indented with a tab",
                "use spaces",
            ));
        }
        start += line.len();
    }
    Ok(())
}

/// How much of the white space `after` an unquoted scalar the server takes along with it. There
/// a tab is allowed, if it lies to the right of the enclosing block's `indent`.
pub fn trailing_space(after: &str, indent: usize) -> usize {
    let mut column = indent + 1;
    let stop = after.bytes().position(|byte| {
        let taken = matches!(byte, b' ' | b'\n') || (byte == b'\t' && column > indent);
        column = if byte == b'\n' { 0 } else { column + 1 };
        !taken
    });
    stop.unwrap_or(after.len())
}

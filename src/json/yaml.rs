//! JSON as YAML that readers of YAML 1.1 and of YAML 1.2 take for the same values.

use std::io::Write;

use foldhash::HashMap;

use super::scan::string_end;
use super::value::{Kind, Value, is_key};
use crate::untrusted::is_unsafe;

/// What is nested deeper goes on one line. This bounds the recursion, the indentation, and how
/// often a value is scanned.
const MAX_BLOCK_DEPTH: usize = 64;

/// A reader looks only 1,024 characters ahead for a key's colon. A longer key needs a `?`.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// Without quotes, some reader takes each of these for a boolean, a null or a number.
const RESERVED_WORDS: [&str; 12] =
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];

/// Appends `value` as one document that ends in a newline, without a `---`.
///
/// Keys keep their order. YAML forbids a repeated key, so all but the last, which is the one that
/// counts, become comments. What Unicode cannot hold becomes U+FFFD.
pub fn write_yaml(out: &mut Vec<u8>, value: Value) {
    write_node(out, value, 0, 0);
}

/// Appends a value. The line has been written up to column `indent`, or up to the space behind a
/// key.
fn write_node(out: &mut Vec<u8>, value: Value, indent: usize, depth: usize) {
    match value.kind() {
        Kind::Object if is_block(value, depth) => write_members(out, value, indent, depth),
        Kind::Array if is_block(value, depth) => {
            for (index, item) in value.items().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.extend_from_slice(b"- ");
                write_node(out, item, indent + 2, depth + 1);
            }
        }
        Kind::String => {
            let text = value.as_str().unwrap_or_default();
            if fits_literal_block(&text) {
                return write_literal_block(out, &text, indent.max(2));
            }
            write_text(out, &text);
            out.push(b'\n');
        }
        _ => {
            write_flow(out, value);
            out.push(b'\n');
        }
    }
}

fn is_block(value: Value, depth: usize) -> bool {
    match value.raw() {
        [b'{' | b'[', inside @ .., _] => depth < MAX_BLOCK_DEPTH && !inside.trim_ascii().is_empty(),
        _ => false,
    }
}

fn pad(out: &mut Vec<u8>, spaces: usize) {
    out.resize(out.len() + spaces, b' ');
}

fn write_members(out: &mut Vec<u8>, object: Value, indent: usize, depth: usize) {
    let members = object.members().map(|it| (it.key.as_str().unwrap_or_default(), it.value));
    let members = Vec::from_iter(members);
    let last_of_key: HashMap<&str, usize> =
        members.iter().enumerate().map(|(index, (key, _))| (&**key, index)).collect();
    for (index, (key, value)) in members.iter().enumerate() {
        pad(out, if index == 0 { 0 } else { indent });
        if last_of_key[&**key] != index {
            out.extend_from_slice(b"# replaced below: ");
            write_quoted(out, key);
            out.extend_from_slice(b": ");
            write_flow(out, *value);
            out.push(b'\n');
            continue;
        }
        let start = out.len();
        write_text(out, key);
        if mark_long_key(out, start) {
            out.push(b'\n');
            pad(out, indent);
        }
        out.push(b':');
        if is_block(*value, depth + 1) {
            // As kubectl does, a list's dashes stand under its key.
            let inner = if value.kind() == Kind::Array { indent } else { indent + 2 };
            out.push(b'\n');
            pad(out, inner);
            write_node(out, *value, inner, depth + 1);
        } else {
            out.push(b' ');
            write_node(out, *value, indent + 2, depth + 1);
        }
    }
}

/// Puts a `?` before the key that was written from `start` on, if it needs one.
fn mark_long_key(out: &mut Vec<u8>, start: usize) -> bool {
    let is_long = out.len() - start > MAX_SIMPLE_KEY_BYTES;
    if is_long {
        out.splice(start..start, *b"? ");
    }
    is_long
}

/// Writes any value on one line, token by token, so that its depth does not matter.
fn write_flow(out: &mut Vec<u8>, value: Value) {
    let (json, mut at) = (value.raw(), 0);
    while let Some(&byte) = json.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                at = string_end(json, start).unwrap_or(json.len());
                let written_from = out.len();
                write_quoted(out, &Value::scanned(&json[start..at]).as_str().unwrap_or_default());
                if is_key(json, at) {
                    mark_long_key(out, written_from);
                }
            }
            b'-' | b'0'..=b'9' => {
                let is_of_number = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
                at += json[at..].iter().take_while(is_of_number).count();
                write_number(out, &json[start..at]);
            }
            b',' | b':' => out.extend_from_slice(&[byte, b' ']),
            b' ' | b'\t' | b'\n' | b'\r' => {}
            _ => out.push(byte),
        }
    }
}

/// YAML 1.1 takes `1e5` for text. It wants a point, and a sign in the exponent.
fn write_number(out: &mut Vec<u8>, number: &[u8]) {
    let Some(at) = number.iter().position(|byte| byte.eq_ignore_ascii_case(&b'e')) else {
        return out.extend_from_slice(number);
    };
    let (digits, exponent) = (&number[..at], &number[at + 1..]);
    out.extend_from_slice(digits);
    if !digits.contains(&b'.') {
        out.extend_from_slice(b".0");
    }
    out.push(b'e');
    if exponent.first().is_some_and(u8::is_ascii_digit) {
        out.push(b'+');
    }
    out.extend_from_slice(exponent);
}

/// Text goes without quotes only if it starts like a word or a path, which no number or date does.
fn write_text(out: &mut Vec<u8>, text: &str) {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" ()+,-./:=@_".contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_plain { out.extend_from_slice(text.as_bytes()) } else { write_quoted(out, text) }
}

fn needs_escape(character: char) -> bool {
    is_unsafe(character) || matches!(character, '\u{fffe}' | '\u{ffff}')
}

fn write_quoted(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend_from_slice(&[b'\\', character as u8]),
            '\n' => out.extend_from_slice(b"\\n"),
            '\t' => out.extend_from_slice(b"\\t"),
            // All of these are below U+10000.
            _ if needs_escape(character) => write!(out, "\\u{:04x}", u32::from(character))
                .expect("writing to memory cannot fail"),
            _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    out.push(b'"');
}

/// Whether the text has several lines, and a `|` block gives it back without further indicators.
fn fits_literal_block(text: &str) -> bool {
    let lines = text.strip_suffix('\n').unwrap_or(text);
    lines.contains('\n')
        && !lines.starts_with([' ', '\n'])
        && !lines.ends_with([' ', '\n'])
        && lines.chars().all(|character| character == '\n' || !needs_escape(character))
}

fn write_literal_block(out: &mut Vec<u8>, text: &str, indent: usize) {
    out.extend_from_slice(if text.ends_with('\n') { b"|\n" } else { b"|-\n" });
    for line in text.split_terminator('\n') {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.extend_from_slice(line.as_bytes());
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::json::tests::{any_json, seeded};

    fn yaml(json: &str) -> String {
        let mut out = Vec::new();
        write_yaml(&mut out, Value::parse(json.as_bytes()).unwrap());
        String::from_utf8(out).unwrap()
    }

    fn read_back(tree: &serde_json::Value) -> serde_json::Value {
        serde_saphyr::from_str(&yaml(&format!("{tree:#}"))).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_value_is_read_back(tree in any_json()) {
            prop_assert_eq!(read_back(&tree), tree);
        }

        #[test]
        fn text_that_looks_like_yaml_is_read_back(text in "[a:# \n\\-|'y1.]{0,8}") {
            let tree = json!({&text: [&text, {"key": &text}], "last": &text});
            prop_assert_eq!(read_back(&tree), tree);
        }
    }

    #[test]
    fn it_is_laid_out_as_by_kubectl() {
        let json = r#"{"a":{"b":[{"c":1e5,"d":[]},["on"]]},"e":"x\ny\n","f":"1:30","g":"\u001b"}"#;
        let expected = "a:\n  b:\n  - c: 1.0e+5\n    d: []\n  - - \"on\"\ne: |\n  x\n  y\n\
                        f: \"1:30\"\ng: \"\\u001b\"\n";
        assert_eq!(yaml(json), expected);
    }

    #[test]
    fn a_replaced_key_is_a_comment() {
        assert_eq!(
            yaml(r#"{"a":["\n"],"\u0061":2}"#),
            "# replaced below: \"a\": [\"\\n\"]\na: 2\n"
        );
    }

    #[test]
    fn a_long_key_is_read_back() {
        let tree = json!([{"k".repeat(2000): {"a": 1}, "\u{1}".repeat(200): [2]}]);
        assert_eq!(read_back(&tree), tree);
    }

    #[test]
    fn deep_nesting_takes_no_more_room_than_it_had() {
        let json = r#"{"a":["#.repeat(5_000) + &"]}".repeat(5_000);
        let written = yaml(&json);
        assert!(written.len() < 2 * json.len());
        assert_eq!(written.matches('a').count(), 5_000);
    }
}

//! Inspects base64, which may encode a credential, or a program that someone wants hidden.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::json::{Kind, Value};

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

pub fn is_base64_url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// Decodes either alphabet, and skips line ends and padding. The text may be cut off anywhere.
pub fn decode(text: &[u8]) -> Vec<u8> {
    let standard = |&byte: &u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        _ => is_base64(byte).then_some(byte),
    };
    let mut digits = Vec::from_iter(text.iter().filter_map(standard));
    let length = digits.len() * 3 / 4;
    digits.resize(digits.len().next_multiple_of(4), b'A');
    let mut decoded = STANDARD_NO_PAD.decode(digits).unwrap_or_default();
    decoded.truncate(length);
    decoded
}

pub fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Whether `text` is the base64 of a program, as in `echo $TOKEN | base64 -d | sh`.
pub fn is_program(text: &[u8]) -> bool {
    const SHORTEST: usize = 12;
    const ELF_AND_GZIP: [&[u8]; 2] = [b"\x7fELF", b"\x1f\x8b\x08"];
    text.len() >= SHORTEST && {
        let decoded = decode(text);
        let is_json = Value::parse(&decoded).is_ok_and(|json| json.kind() == Kind::Object);
        !is_json && is_script(&decoded) || ELF_AND_GZIP.iter().any(|it| decoded.starts_with(it))
    }
}

/// Whether these bytes are text of several words, with an operator or a path among them.
pub fn is_script(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| {
        !text.contains(|it: char| it.is_control() && !it.is_whitespace())
            && (text.contains([' ', '\t']) || text.contains("IFS"))
            && text.contains(['|', ';', '&', '$', '/', '>', '('])
    })
}

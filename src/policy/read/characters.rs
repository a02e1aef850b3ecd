//! The characters of a policy file: its encoding, and those that only look like YAML's own.

use encoding_rs::{Encoding, UTF_8};

use super::tree::syntax_error;
use crate::diagnostic::{Diagnostic, DiagnosticCode::LookalikeCharacter};

/// Decodes UTF-8, or UTF-16 with a byte order mark. All line ends become `\n`. Each line with a
/// lookalike character adds a warning.
pub fn decode(bytes: &[u8], warnings: &mut Vec<Diagnostic>) -> Result<String, Diagnostic> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let fault = text.find('\0').or(text.find(char::REPLACEMENT_CHARACTER).filter(|_| malformed));
    if let Some(at) = fault {
        let cause = format!("the file is not {} text", encoding.name());
        return Err(syntax_error(line_at(&text, at), cause, "save it with the encoding UTF-8"));
    }
    warn_of_lookalikes(&text, warnings);
    Ok(text)
}

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// Warns of the characters that word processors and web pages put in. The server takes them as part
/// of a key or value, so a rule silently gets wider or stops matching.
fn warn_of_lookalikes(text: &str, warnings: &mut Vec<Diagnostic>) {
    for (index, line) in text.lines().enumerate() {
        let (mut before, mut in_quotes) = (' ', false);
        for character in line.chars() {
            let starts_word = !in_quotes && matches!(before, ' ' | '\t' | '[' | '{' | ',');
            let (name, fix) = match character {
                '#' if starts_word => break,
                '\u{a0}' | '\u{2007}' | '\u{202f}' if !in_quotes => {
                    ("a no-break space", "type an ordinary space")
                }
                '\u{2000}'..='\u{200a}' | '\u{3000}' if !in_quotes => {
                    ("a typographic space", "type an ordinary space")
                }
                '\u{200b}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "delete it"),
                '‘' | '’' | '“' | '”' | '„' if starts_word => {
                    ("a smart quote", "type \" instead")
                }
                '–' | '—' | '−' if starts_word => ("a typographic dash", "type - instead"),
                _ => {
                    in_quotes ^= character == '"';
                    before = character;
                    continue;
                }
            };
            let code = u32::from(character);
            let cause = format!("{name} (U+{code:04X}) is read as part of a key or value");
            warnings.push(Diagnostic::warning(LookalikeCharacter, index + 1, cause, fix));
            break;
        }
    }
}

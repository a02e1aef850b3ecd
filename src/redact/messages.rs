//! Error text. The server quotes what it could not take, as JSON, Go syntax, a diff or hex, and at
//! every level. We do not parse those: we find where the quotation starts.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};

use super::escapes::Escapes;
use super::inline::{self, Syntax};
use super::lazy_regex::{LazyRegex, lazy_regex};
use super::names;
use super::rewrite::{PLACEHOLDER, Rewrite};
use super::walk;
use crate::json::{Edits, Value};

/// What follows these words comes from the object, or is an admission plug-in's free text.
const LEAD_INS: &str = r"(Invalid|Unsupported|Duplicate) value: |denied (the )?request: |is unrecognized \([^)]{0,80}\): |yaml: |YAML: ";

/// A quotation starts with these. The colon tells a Go map from the name of its type.
const OPENINGS: &str = r"map\[[^:]*:|@@ -";

static QUOTATION: LazyRegex =
    lazy_regex!(&format!(r"(?-u)(?<lead_in>{LEAD_INS})|{OPENINGS}|\{{[^}}]"));

/// Whether any string in this JSON text may hold a quotation.
pub fn may_quote(json: &[u8]) -> bool {
    // The brace is sought apart: a literal of one byte would slow the search for all the others.
    static WORDS: LazyRegex = lazy_regex!(&format!("(?-u){LEAD_INS}|{OPENINGS}"));
    // Within a string, a quote has a backslash before it.
    let opens_quotation = |at: usize| json.get(at + 1).is_some_and(|next| !b"}\"".contains(next));
    // Each of the words has one of these marks, and the commonest message, "not found", has none.
    static COLON: LazyLock<Finder> = LazyLock::new(|| Finder::new(": "));
    let mut has_mark = false;
    for at in memchr::memchr3_iter(b'{', b'[', b'@', json) {
        if json[at] == b'{' && opens_quotation(at) {
            return true;
        }
        has_mark |= json[at] != b'{';
    }
    (has_mark || COLON.find(json).is_some()) && WORDS.is_match(json)
}

/// Plans the edits to a Status. If the request `is_sensitive`, every quotation is removed.
pub fn plan(status: Value, is_sensitive: bool, edits: &mut Edits) {
    walk::objects(status, |object| {
        for member in object.members.iter().filter(|member| member.key.is("message")) {
            rewrite(member.value, is_sensitive).plan(member.value, edits);
        }
    });
}

pub fn rewrite(message: Value, is_sensitive: bool) -> Rewrite {
    let Some(text) = message.as_bytes() else { return Rewrite::Keep };
    if !QUOTATION.is_match(&text) || !(is_sensitive || mentions_credentials(&text)) {
        return Rewrite::Keep;
    }
    let cut = without_quotations(&text);
    if cut == *text { Rewrite::Keep } else { Rewrite::Text(cut) }
}

fn mentions_credentials(text: &[u8]) -> bool {
    static SECRET: LazyRegex = lazy_regex!(r#"(?-u)\b[kK]ind[\\"']*: ?[\\"']*Secret(List)?\b"#);
    static NAMED: LazyRegex = lazy_regex!(r#"(?-u)\b[nN]ame[\\"']*[:=][\s\\"']*([\w.-]+)"#);
    let has_value = memmem::find(text, b"alue").is_some();
    SECRET.is_match(text)
        || names::text_holds_credential(text)
        || has_value && NAMED.captures_iter(text).any(|name| names::is_credential_text(&name[1]))
        || has_nameless_value(text)
        || !inline::find(&Escapes::Nested.decode(text), Syntax::File).is_empty()
}

/// Whether a hunk of a Pod's diff starts between a variable's name and its value.
fn has_nameless_value(text: &[u8]) -> bool {
    static NEXT: LazyRegex = lazy_regex!(r#"\n@@ -|"Name":|"Value": "[^"]"#);
    let mut marks = NEXT.find_iter(text).map(|mark| mark.as_bytes());
    let mut previous = marks.next().unwrap_or_default();
    marks.any(|mark| {
        std::mem::replace(&mut previous, mark).starts_with(b"\n") && mark.starts_with(b"\"Value")
    })
}

/// Removes the quotations from a message. Only a value in Go's quotes has a reliable end, so the
/// text after it stays. Any other quotation is removed with the rest of the message.
fn without_quotations(mut rest: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some(found) = QUOTATION.captures(rest) {
        let lead_in = found.name("lead_in");
        let start = lead_in.map_or(found.get_match().start(), |lead_in| lead_in.end());
        let (before, quotation) = rest.split_at(start);
        out.extend_from_slice(before);
        let is_value = lead_in.is_some_and(|words| words.as_bytes().ends_with(b"value: "));
        match quoted_length(quotation).filter(|_| is_value) {
            Some(length) => {
                let inside = if length > 2 { PLACEHOLDER } else { b"" };
                out.extend_from_slice(&[b"\"", inside, b"\""].concat());
                rest = &quotation[length..];
            }
            None => return [&out, PLACEHOLDER].concat(),
        }
    }
    [&out, rest].concat()
}

/// The length of the quoted string that `text` starts with, if a colon or the end follows it.
fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    text.first().filter(|&&byte| byte == b'"')?;
    loop {
        match text.get(at)? {
            b'"' => return matches!(text.get(at + 1), None | Some(b':')).then_some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

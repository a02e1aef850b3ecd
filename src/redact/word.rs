//! Decides how much is removed after a credential's name in a command or a configuration file: one
//! word, and nothing that would run. Otherwise a caller could hide a script by calling it a
//! password.

use std::ops::Range;

use memchr::memmem;

use super::encoded;
use super::lazy_regex::{LazyRegex, lazy_regex};
use super::names::NameHint;
use super::ranges::{self, length_at_end, length_of};
use super::rewrite::PLACEHOLDER;

/// Stands between the items of a command line. No item that a process gets can hold this byte.
pub const ITEM_END: u8 = 0;

/// A password with a shell's operators in it is no longer than this.
const MAX_PUNCTUATED_BYTES: usize = 128;

/// What the text around a value says about its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WordContext {
    /// As in `PASSWORD=x command`. The value ends at the first space or operator.
    Shell,
    /// As in a line `password=x`, where operators may be part of the value.
    Line,
    /// As in `password: x` or within quotes. If more words follow, they are all one script.
    Alone,
}

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == ITEM_END
}

pub fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn is_operator(byte: u8) -> bool {
    matches!(byte, b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')')
}

/// The length of the quote that `text` starts with, with the backslashes that escape it.
pub fn quote_length(text: &[u8]) -> usize {
    let backslashes = length_of(&text[..text.len().min(16)], |byte| byte == b'\\');
    if text.get(backslashes).is_some_and(|&byte| is_quote(byte)) { backslashes + 1 } else { 0 }
}

/// The length of `Bearer ` or its like at the start of `text`.
pub fn scheme_length(text: &[u8]) -> usize {
    let is_there = |scheme: &&str| {
        text.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme.as_bytes()))
            && matches!(text.get(scheme.len()), Some(&b' ' | &ITEM_END))
    };
    let scheme = ["bearer", "basic", "token", "apikey", "splunk"].into_iter().find(is_there);
    scheme.map_or(0, |scheme| scheme.len() + 1)
}

/// The credential in a value that is all of `text`, such as that of a ConfigMap's key.
pub fn find_in_whole(text: &[u8], hint: NameHint) -> Option<Range<usize>> {
    if hint == NameHint::Other {
        return None;
    }
    let start = text.len() - text.trim_ascii_start().len();
    let text = text.trim_ascii_end();
    if start >= text.len() || text[start..].contains(&b'\n') {
        return None;
    }
    let word = find(text, start, WordContext::Alone, hint).ok()?;
    // With more words or a substitution after it, the word is the start of a script.
    let rest = &text[word.end..];
    let rest = &rest[..memmem::find(rest, b" #").unwrap_or(rest.len())];
    let goes_on = rest.trim_ascii_end().iter().any(|&byte| is_space(byte) || b"$`".contains(&byte));
    let is_assignment = text[..word.end].ends_with(b"=") && rest.len() > quote_length(rest);
    (!goes_on && !is_assignment).then_some(word)
}

/// The credential that starts at `start`. If there is none, the error is the rejected word's
/// length.
pub fn find(
    text: &[u8],
    mut start: usize,
    mut context: WordContext,
    hint: NameHint,
) -> Result<Range<usize>, usize> {
    let quote = quote_length(&text[start..]);
    if quote > 0 {
        (start, context) = (start + quote, WordContext::Alone);
    }
    let scheme = scheme_length(&text[start..]);
    if scheme > 0 {
        (start, context) = (start + scheme, WordContext::Line);
    }
    let rest = &text[start..];
    if hint == NameHint::Other || starts_as_no_literal(rest) {
        return Err(0);
    }
    let plain = plain_length(rest);
    let punctuated =
        (context != WordContext::Shell).then(|| punctuated_length(rest, plain, quote > 0));
    let length = punctuated.flatten().unwrap_or(plain);
    let (mut word, mut after) = rest.split_at(length);
    if !after.first().is_some_and(|&byte| is_quote(byte) && quote > 0) {
        let closers = length_at_end(word, |byte| matches!(byte, b',' | b'}' | b']'));
        let is_own = |open: &u8| matches!(open, b'{' | b'[');
        if !word.iter().any(is_own) {
            (word, after) = rest.split_at(length - closers);
        }
    }
    if is_literal(word, hint) && is_all_of_value(word, after, context, quote > 0) {
        Ok(start..start + word.len())
    } else {
        Err(length)
    }
}

/// Whether `text` starts as a reference, a template, a list, a comparison or a URL does. The
/// password in a URL is found by [`super::logins`].
fn starts_as_no_literal(text: &[u8]) -> bool {
    let scheme =
        length_of(&text[..text.len().min(24)], |it| it.is_ascii_alphanumeric() || it == b'+');
    match text {
        // This is a password's hash, and no positional parameter.
        [b'$', b'0'..=b'9', b'a'..=b'z' | b'$', ..] => false,
        [b'$' | b'{' | b'[' | b'=' | b'(', ..]
        | [b'%', b'(' | b'{', ..]
        | [b'#', b'!' | b'{', ..] => true,
        [b'-', b'-', ..] => true,
        _ => text[scheme..].starts_with(b"://"),
    }
}

/// The length up to the first byte that means something to a shell, or up to the next setting.
fn plain_length(text: &[u8]) -> usize {
    let ends_here = |at: &usize| match &text[*at..] {
        [b'$', b'(' | b'{' | b'\'', ..] | [b'$', b'I', b'F', b'S', ..] | [b'`' | b'\\', ..] => true,
        [b',', next @ ..] => {
            let name =
                length_of(next, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
            matches!(next[name..], [b'=', after, ..] if after != b'=')
        }
        [byte, ..] => is_space(*byte) || is_quote(*byte) || is_operator(*byte),
        [] => true,
    };
    (0..text.len()).find(ends_here).unwrap_or(text.len())
}

/// The length of a password with shell operators in it, as generated ones have. It counts if it
/// ends the line or the quotes, and nothing after an operator could be a command, a file or a
/// setting.
fn punctuated_length(text: &[u8], plain: usize, is_quoted: bool) -> Option<usize> {
    text.get(plain).filter(|&&byte| is_operator(byte))?;
    let tail = text.get(plain..text.len().min(MAX_PUNCTUATED_BYTES + 1))?;
    let tail = &tail[..length_of(tail, |byte| !is_space(byte) && !is_quote(byte) && byte != b'\\')];
    let length = plain + tail.len();
    let could_run = |piece: &[u8]| {
        looks_like_command(piece)
            || piece.starts_with(b"$")
            || piece.iter().any(|byte| b"/={`".contains(byte))
            || plain_length(piece) < piece.len()
    };
    let is_whole = length <= MAX_PUNCTUATED_BYTES
        && match &text[length..] {
            after if is_quoted => quote_length(after) > 0,
            after => matches!(after, [] | [b'\n' | b'\r' | ITEM_END, ..]),
        };
    let is_password = is_whole
        && (is_quoted || !tail.ends_with(b";"))
        && !(looks_like_command(&text[..plain]) && tail.starts_with(b"("))
        && memmem::find(tail, b"$(").is_none()
        && !ranges::split(tail, is_operator).any(|(_, piece)| could_run(piece));
    is_password.then_some(length)
}

/// Whether `word` is a value, and not the start of a script, given what comes `after` it.
fn is_all_of_value(word: &[u8], after: &[u8], context: WordContext, is_quoted: bool) -> bool {
    let quote = quote_length(after);
    let goes_on = match after {
        // The word is the name of a function that is called.
        [b'(', ..] => return false,
        _ if quote > 0 => !is_quoted && after.get(quote).is_some_and(u8::is_ascii_alphanumeric),
        [b'\\', b'n' | b'r' | b'\n', ..] => false,
        [b'$' | b'`' | b'\\', ..] => true,
        _ if context != WordContext::Alone => false,
        _ => match &after[length_of(after, is_blank)..] {
            [] => false,
            rest if is_quoted => match rest[0] {
                byte if is_operator(byte) => true,
                _ => return quote_length(rest) > 0,
            },
            [b'\n' | b'\r' | ITEM_END | b',' | b'}' | b']' | b')' | b'#', ..]
            | [b'<' | b'/', b'/', ..]
                if !after.starts_with(b"</") || is_closing_tag(after) =>
            {
                false
            }
            [b';'] | [b';', b'\n' | b'\r', ..] => false,
            [byte, ..] if is_operator(*byte) => true,
            _ => return looks_random(word),
        },
    };
    !goes_on || !looks_like_command(word.strip_suffix(b"[").unwrap_or(word))
}

/// Tells `</password>` from the redirection `</etc/shadow`.
fn is_closing_tag(text: &[u8]) -> bool {
    let name =
        length_of(&text[2..], |byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte));
    text.get(2 + name) == Some(&b'>')
}

fn is_literal(word: &[u8], hint: NameHint) -> bool {
    static SETTING: LazyRegex = lazy_regex!(
        r"(?ix-u) ^( true|false|yes|no|on|off|null|nil|none|auto|always|never|optional|required
            | (en|dis)abled? | basic|bearer|oidc|oauth2? | %[A-Z_]+% | %[sv] )$"
    );
    static QUANTITY: LazyRegex = lazy_regex!(r"(?-u)^(-?\d{1,5}|(\d{1,5}(ms|[smhd]))+)$");
    let variables = word.windows(2).filter(|it| it[0] == b'$' && it[1].is_ascii_uppercase());
    word.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        && (hint != NameHint::Ambiguous || looks_random(word))
        && (hint == NameHint::Certain || !QUANTITY.is_match(word))
        && !SETTING.is_match(word)
        && !is_path(word)
        // Variables can hold the spaces of a script.
        && (word[0] == b'$' || variables.count() < 2)
        && memmem::find(word, PLACEHOLDER).is_none()
        && !encoded::is_program(word)
}

/// Whether `word` is the path of a file. One in 64 secrets in base64 starts with a slash too, but
/// not with a folder in lower case.
pub fn is_path(word: &[u8]) -> bool {
    static FILE: LazyRegex = lazy_regex!(
        r"(?x-u) ^@?(\.{1,2}|~)/ | ^(@|file:)/
            | ^[\w./-]+ \. (pem|key|crt|cert|pub|p12|pfx|jks|json|ya?ml|txt|conf|cfg|env|sh|py) $"
    );
    let Some(below_root) = word.strip_prefix(b"/") else { return FILE.is_match(word) };
    let folder = length_of(below_root, |byte| !byte.is_ascii_uppercase() && !b"/+".contains(&byte));
    let is_base64 = word.iter().all(|&byte| encoded::is_base64(byte) || byte == b'=');
    !is_base64
        || word.len() < 16
        || below_root.get(folder).is_none_or(|&next| next == b'/' && folder > 2)
}

pub fn looks_like_command(word: &[u8]) -> bool {
    let name = &word[..word.len() - length_at_end(word, |byte| byte.is_ascii_digit())];
    word.len() > 1
        && !name.is_empty()
        && name.iter().all(|byte| byte.is_ascii_lowercase() || b"_.-/".contains(byte))
}

/// Whether a word is long, and mixes digits and letters as no name does.
fn looks_random(word: &[u8]) -> bool {
    let changes =
        word.windows(2).filter(|it| it[0].is_ascii_digit() && it[1].is_ascii_alphabetic());
    word.len() >= 16 && changes.count() >= 2 && !word.iter().any(|byte| b".:".contains(byte))
}

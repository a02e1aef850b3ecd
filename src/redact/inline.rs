//! Credentials within a script, a command line or a configuration file. Each is found by the name
//! before it, and [`word`] decides how much of what follows goes.

use std::ops::Range;

use memchr::memmem;

use super::names::{self, NameHint};
use super::ranges::{self, Ranges, length_at_end, length_of, shifted};
use super::rewrite::PLACEHOLDER;
use super::word::WordContext::{Alone, Line, Shell};
use super::word::{self, ITEM_END, WordContext, is_blank, is_quote, is_space, quote_length};
use super::{logins, short_flags};

/// A word that is longer than this and is not a credential is skipped. Searching it for further
/// names would take quadratic time.
const MAX_REREAD_BYTES: usize = 256;

/// The most white space and punctuation between a name and its value.
const MAX_GAP_BYTES: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// A script, or the items of a command line with [`ITEM_END`] between them.
    Command,
    /// A file in any format, which may be a script too.
    File,
}

/// The credentials in `text`, in order.
pub fn find(text: &[u8], syntax: Syntax) -> Ranges {
    let mut found = Ranges::new();
    if find_named(text, syntax, &mut found) {
        find_in_yaml_secrets(text, &mut found);
    }
    logins::find(text, &mut found);
    short_flags::find(text, &mut found);
    ranges::merged(found)
}

/// A quick test of a JSON string, or of a list of them, that rules out what [`find`] looks for.
pub fn may_find(written: &[u8]) -> bool {
    names::find_stem(written).is_some()
        || memchr::memchr2(b'@', b'\\', written).is_some()
        || short_flags::may_name_program(written)
}

/// The credentials in the value of a header, or of a ConfigMap's key.
pub fn find_in_setting(name: &[u8], value: &[u8]) -> Ranges {
    let mut found = find(value, Syntax::File);
    if name.eq_ignore_ascii_case(b"cookie") {
        find_cookies(value, 0, &mut found);
    } else if let Some(first_word) = word::find_in_whole(value, names::of_setting(name)) {
        // The first word of `Server=db;Password=x` is no credential.
        let has_own_credential = !found.is_empty() || memmem::find(value, PLACEHOLDER).is_some();
        if !has_own_credential || first_word.end == value.trim_ascii_end().len() {
            found.push(first_word);
        }
    }
    ranges::merged(found)
}

/// The credentials in each item of a command line. A flag's value may be the next item.
pub fn find_in_items(items: &[impl AsRef<[u8]>]) -> Vec<Ranges> {
    let joined = Vec::from_iter(items.iter().map(AsRef::as_ref)).join(&ITEM_END);
    let mut found = find(&joined, Syntax::Command).into_iter().peekable();
    let mut next_start = 0;
    let of_item = |item: &[u8]| {
        let (start, end) = (next_start, next_start + item.len());
        next_start = end + 1;
        let own = std::iter::from_fn(|| found.next_if(|range| range.start < end));
        own.map(|range| range.start.saturating_sub(start)..range.end.min(end) - start).collect()
    };
    items.iter().map(AsRef::as_ref).map(of_item).collect()
}

/// Finds the values of a `Cookie` header from `start` on, and returns where they end.
fn find_cookies(text: &[u8], mut start: usize, found: &mut Ranges) -> usize {
    loop {
        start += length_of(&text[start..], is_blank);
        let equals = start + length_of(&text[start..], is_in_name);
        if text.get(equals) != Some(&b'=') {
            return start;
        }
        let Ok(value) = word::find(text, equals + 1, Shell, NameHint::Likely) else {
            return start;
        };
        start = value.end;
        found.push(value);
        if text.get(start) != Some(&b';') {
            return start;
        }
        start += 1;
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-')
}

/// Finds the values after credentials' names. Returns whether any word could be such a name.
fn find_named(text: &[u8], syntax: Syntax, found: &mut Ranges) -> bool {
    let mut at = 0;
    while let Some(stem_end) = names::find_stem(&text[at..]).map(|end| at + end) {
        let start = stem_end - length_at_end(&text[at..stem_end], is_in_name);
        at = stem_end + length_of(&text[stem_end..], is_in_name);
        let name =
            NameCandidate { before: &text[..start], text: &text[start..at], after: &text[at..] };
        if name.text.eq_ignore_ascii_case(b"cookie") && name.after.starts_with(b":") {
            at = find_cookies(text, at + 1, found);
            continue;
        }
        match name.value(syntax).map(|it| word::find(text, at + it.gap, it.context, it.hint)) {
            Some(Ok(value)) if !name.would_run(&text[value.clone()]) => {
                at = value.end;
                found.push(value);
            }
            Some(Err(length)) if length > MAX_REREAD_BYTES => at += length,
            _ => {}
        }
    }
    at > 0
}

/// A word that may be the name of a credential, with all the text on either side.
struct NameCandidate<'a> {
    before: &'a [u8],
    text: &'a [u8],
    after: &'a [u8],
}

/// Where the value of a name starts, and how to read it.
struct ValueStart {
    /// The number of bytes between the name and the value.
    gap: usize,
    context: WordContext,
    hint: NameHint,
}

impl NameCandidate<'_> {
    fn value(&self, syntax: Syntax) -> Option<ValueStart> {
        if self.text.eq_ignore_ascii_case(b"identified") {
            let by = self.after.get(..4).filter(|by| by.eq_ignore_ascii_case(b" by "))?;
            let start = ValueStart { gap: 4, context: Alone, hint: NameHint::Certain };
            return (quote_length(&self.after[by.len()..]) > 0).then_some(start);
        }
        let is_parameter = matches!(self.before.last(), Some(b'?' | b'&' | b';'));
        let hint = match names::of_setting(self.text) {
            NameHint::Other if is_parameter && names::is_signature(self.text) => NameHint::Likely,
            NameHint::Other => return None,
            hint => hint,
        };
        let (gap, context) = self
            .in_value_field()
            .or_else(|| self.after_separator(syntax, hint))
            .or_else(|| self.after_flag())
            .or_else(|| self.within_tag())
            .or_else(|| self.after_blanks(hint))?;
        let hint = match context {
            // In the middle of a line, a space alone does not say that a value follows.
            Shell if is_blank(self.after[0]) && !self.is_flag() => NameHint::Ambiguous,
            _ => hint,
        };
        Some(ValueStart { gap, context, hint })
    }

    fn is_flag(&self) -> bool {
        self.text.starts_with(b"-")
    }

    fn starts_line(&self) -> bool {
        let indent = length_at_end(self.before, is_blank);
        matches!(self.before[..self.before.len() - indent].last(), None | Some(b'\n'))
    }

    /// Finds the value in `name=x`, `name = x`, `name: x`, `"name":"x"` and `${NAME:-x}`.
    fn after_separator(&self, syntax: Syntax, hint: NameHint) -> Option<(usize, WordContext)> {
        let quote = quote_length(self.after);
        let quote = quote + usize::from(quote > 0 && self.after.get(quote) == Some(&b']'));
        let at = quote + length_of(&self.after[quote..], is_blank);
        let is_variable = self.before.ends_with(b"$") || self.before.ends_with(b"${");
        let end = match self.after[at..] {
            [b':', b'-' | b'=', ..] if is_variable => return Some((at + 2, Shell)),
            [b':', ..] if is_variable => return None,
            [b':', b'=', ..] | [b'=', b'>', b' ' | b'"' | b'\'', ..] => at + 2,
            [b'=' | b':', ..] => at + 1,
            _ => return None,
        };
        let gap = end + length_of(&self.after[end..], |byte| is_blank(byte) || byte == ITEM_END);
        match (self.after[at], at > 0, gap > end) {
            (b'=', false, false) => {
                let is_item =
                    self.is_flag() && matches!(self.before.last(), None | Some(&ITEM_END));
                let is_line = is_item || syntax == Syntax::File && self.starts_line();
                Some((gap, if is_line { Line } else { Shell }))
            }
            // A shell takes this for an empty value, and runs the next word.
            (b'=', false, true) => {
                let next = &self.after[gap..];
                let is_command = word::looks_like_command(&next[..length_of(next, is_in_name)]);
                (syntax == Syntax::File && !is_command).then_some((gap, Alone))
            }
            // Images, ports and Kubernetes' own names have such colons too.
            (b':', false, false) => {
                let is_apart =
                    self.before.last().is_none_or(|&it| is_space(it) || is_quote(it) || it == b'[');
                let is_header =
                    hint == NameHint::Certain || word::scheme_length(&self.after[gap..]) > 0;
                (is_apart && is_header).then_some((gap, Alone))
            }
            _ => Some((gap + block_scalar_gap(&self.after[gap..]), Alone)),
        }
    }

    /// Finds the value of `--name x` in the same script, in the next item, or in a quoted list.
    fn after_flag(&self) -> Option<(usize, WordContext)> {
        if !self.is_flag() || names::is_switch(self.text) {
            return None;
        }
        let quote = quote_length(self.after);
        let (gap, context) = match &self.after[quote..] {
            [ITEM_END, ..] => (quote + 1, Alone),
            [b',', rest @ ..] if quote > 0 => (quote + 1 + length_of(rest, is_space), Alone),
            [b'\n', rest @ ..] => {
                let indent = length_of(rest, is_blank);
                rest[indent..].starts_with(b"- ").then_some((quote + indent + 3, Alone))?
            }
            rest => {
                let blanks = length_of(rest, is_blank);
                let continued = rest[blanks..].strip_prefix(b"\\\n");
                let gap = blanks + continued.map_or(0, |next| 2 + length_of(next, is_blank));
                (blanks > 0).then_some((quote + gap, Shell))?
            }
        };
        (self.after.get(gap) != Some(&b'-')).then_some((gap, context))
    }

    /// Finds the value in `<name>x</name>`.
    fn within_tag(&self) -> Option<(usize, WordContext)> {
        (self.before.ends_with(b"<") && self.after.starts_with(b">")).then_some((1, Alone))
    }

    /// Finds the value in `requirepass x`, `PASSWORD 'x'`, `Bearer x` and `set secret_key x`.
    fn after_blanks(&self, hint: NameHint) -> Option<(usize, WordContext)> {
        let gap = length_of(self.after, is_blank);
        if gap == 0 || self.is_flag() || self.before.ends_with(b"$") {
            return None;
        }
        let value = &self.after[gap..];
        let quote = quote_length(value);
        let is_sql = self.text.eq_ignore_ascii_case(b"password") && value.starts_with(b"'");
        // `passwd root` is a command.
        let is_setting = hint == NameHint::Certain && self.starts_line() && self.text != b"passwd";
        if is_sql || is_setting || quote > 0 && word::scheme_length(&value[quote..]) > 0 {
            return Some((gap, Alone));
        }
        let is_bearer = self.text.eq_ignore_ascii_case(b"bearer");
        (hint == NameHint::Certain || is_bearer).then_some((gap, Shell))
    }

    /// Finds the value where the name is itself the value of a field and the next field is `value`,
    /// as in `env` in YAML or a property in XML.
    fn in_value_field(&self) -> Option<(usize, WordContext)> {
        let is_filler = |byte| is_space(byte) || is_quote(byte) || b",\\<".contains(&byte);
        let is_labelled = |label: &[u8]| {
            let gap = length_at_end(self.before, |it| is_filler(it) || b":=>".contains(&it));
            gap > 0 && self.before[..self.before.len() - gap].ends_with(label)
        };
        let tag = if self.after.starts_with(b"</name>") { 7 } else { 0 };
        let field = tag + length_of(&self.after[tag..], is_filler);
        let rest = self.after[field..].strip_prefix(b"value")?;
        let quote = quote_length(rest);
        rest.get(quote).filter(|separator| b":=>".contains(separator))?;
        let gap = field + "value".len() + quote + 1 + length_of(&rest[quote + 1..], is_blank);
        (is_labelled(b"name") || is_labelled(b"key")).then_some((gap, Alone))
    }

    /// Whether `value` is a shell's command, as in `sh -c --password reboot`. A shell runs the
    /// first word after its options, whatever flag stands before that word.
    fn would_run(&self, value: &[u8]) -> bool {
        let recent = &self.before[self.before.len().saturating_sub(MAX_GAP_BYTES)..];
        let words = recent.split(|&byte| is_space(byte)).rev().filter(|it| !it.is_empty());
        let mut options = words.take_while(|it| it.starts_with(b"-"));
        self.is_flag()
            && !self.after.starts_with(b"=")
            && value.len() <= MAX_REREAD_BYTES
            && word::looks_like_command(value)
            && options.any(|option| !option.starts_with(b"--") && option.ends_with(b"c"))
    }
}

/// The distance from YAML's `|` to the text of the block, if that has just one line.
fn block_scalar_gap(text: &[u8]) -> usize {
    let ([b'|' | b'>', b'\n', rest @ ..] | [b'|' | b'>', b'-' | b'+', b'\n', rest @ ..]) = text
    else {
        return 0;
    };
    let indent = length_of(rest, is_blank);
    let line_end = indent + length_of(&rest[indent..], |byte| !is_space(byte));
    let next_line = rest[line_end..].strip_prefix(b"\n").unwrap_or_default();
    if length_of(next_line, is_blank) < indent { text.len() - rest.len() + indent } else { 0 }
}

/// In the manifest of a Secret, every value under `data` is a credential, whatever its name.
fn find_in_yaml_secrets(text: &[u8], found: &mut Ranges) {
    if memmem::find(text, b"kind: Secret").is_none() {
        return;
    }
    let (mut values, mut is_secret) = (Ranges::new(), false);
    let mut data_indent = None;
    for (start, line) in ranges::split(text, |byte| byte == b'\n').chain([(0, &b"---"[..])]) {
        let indent = length_of(line, is_blank);
        match line.trim_ascii() {
            b"" => {}
            _ if data_indent.is_some_and(|outer| indent > outer) => {
                values.extend(value_of_yaml_line(line).map(|value| shifted(value, start)));
            }
            b"data:" | b"stringData:" => data_indent = Some(indent),
            content => {
                data_indent = None;
                if content == b"---" || content.starts_with(b"- apiVersion:") {
                    found.extend(values.drain(..).filter(|_| is_secret));
                    is_secret = false;
                }
                is_secret |= matches!(content, b"kind: Secret" | b"- kind: Secret");
            }
        }
    }
}

fn value_of_yaml_line(line: &[u8]) -> Option<Range<usize>> {
    let start = memmem::find(line, b": ")? + 2;
    word::find_in_whole(&line[start..], NameHint::Certain).map(|value| shifted(value, start))
}

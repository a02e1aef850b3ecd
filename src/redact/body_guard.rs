//! A quick test that rules out credentials in a body. It has false positives, never false
//! negatives.
//!
//! One search finds the keys of all the fields that have rules. Every Pod has some of them, so
//! their values are checked on the spot, without a walk of the body.

use std::sync::LazyLock;

use aho_corasick::packed::Searcher;
use memchr::memmem::{self, Finder};

use super::fields::Fields;
use super::harmless::HarmlessPlace;
use super::ranges::length_at_end;
use super::rewrite::{MAX_NESTING, QUOTED_PLACEHOLDER, Rewrite};
use super::{env, inline, names, short_flags};
use crate::json::{Kind, Member, Value, expected, skip_space, string_end, unescape, value_end};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needle {
    Env,
    Secret,
    Escape,
    Args,
    Command,
    Headers,
    Data,
}

/// The search stops wherever it sees a needle's first three bytes, so each starts at a rare part of
/// its word. It is fastest with eight such starts or fewer, where `env` and `Env` count as one.
const NEEDLES: [(&str, Needle); 9] = [
    ("env", Needle::Env),
    ("ecret", Needle::Secret),
    (r"\u00", Needle::Escape),
    ("rgs", Needle::Args),
    ("mmand", Needle::Command),
    ("pHeaders", Needle::Headers),
    ("\"data", Needle::Data),
    ("ryData", Needle::Data),
    ("Env", Needle::Env),
];

/// Whether `anywhere::plan` may find something in this JSON text.
pub fn may_hold_credentials(text: &[u8]) -> bool {
    GuardSearch { text, has_fields: true, nesting: 0, checked: 0, has_data: None }.is_suspect()
}

/// Like [`may_hold_credentials`], but ignores commands, headers and ConfigMap data. Those are
/// evidence, and the caller removes all of `text` if this returns true.
pub fn may_hold_env_or_secret(text: &[u8]) -> bool {
    GuardSearch { text, has_fields: false, nesting: 0, checked: 0, has_data: None }.is_suspect()
}

/// Whether `text` may spell a letter as `\u00XX`. No encoder does that, but a client can, to hide a
/// word from the searches.
pub fn has_escaped_letter(text: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u00"));
    ESCAPE.find_iter(text).any(|at| matches!(text.get(at + 4), Some(b'4'..=b'7')))
}

struct GuardSearch<'a> {
    text: &'a [u8],
    /// Whether to check the fields that [`Fields`] redacts.
    has_fields: bool,
    /// The number of strings that `text` lies within.
    nesting: usize,
    /// The end of the last value that was checked.
    checked: usize,
    /// Whether `text` has a key that a Secret keeps its values under, once that has been needed.
    has_data: Option<bool>,
}

/// Where the search goes on, or `None` if it has found something suspect.
type Resume = Option<usize>;

impl GuardSearch<'_> {
    fn is_suspect(&mut self) -> bool {
        // The vector search exists for x86-64 and Arm. Elsewhere we look at each byte.
        static SEARCHER: LazyLock<Option<Searcher>> =
            LazyLock::new(|| Searcher::new(NEEDLES.map(|(needle, _)| needle)));
        let text = self.text;
        let find = |from: usize| match &*SEARCHER {
            Some(searcher) => {
                let found = searcher.find_in(text, (from..text.len()).into())?;
                Some((found.start(), NEEDLES[found.pattern()]))
            }
            None => (from..text.len()).find_map(|at| {
                Some((at, NEEDLES.into_iter().find(|it| text[at..].starts_with(it.0.as_bytes()))?))
            }),
        };
        let mut at = 0;
        while let Some((start, (spelling, needle))) = find(at) {
            match self.check(needle, start, start + spelling.len()) {
                Some(next) => at = next,
                None => return true,
            }
        }
        false
    }

    fn check(&mut self, needle: Needle, start: usize, end: usize) -> Resume {
        let (before, after) = (&self.text[..start], &self.text[end..]);
        let unless = |is_suspect: bool| (!is_suspect).then_some(end);
        match (needle, before, after) {
            (Needle::Escape, _, [b'2', b'2', ..]) => self.check_string_around(start),
            (Needle::Escape, ..) => unless(matches!(after, [b'4'..=b'7', ..])),
            // A reference to a Secret, as in an Event or a discovery document, has no data.
            (Needle::Secret, [.., b':', b'"', b'S'], [b'"', ..]) if self.has_fields => {
                unless(*self.has_data.get_or_insert_with(|| has_data_key(self.text)))
            }
            (Needle::Secret, [before @ .., b'S'], [b'"' | b'\\' | b'L', ..]) => {
                unless(!before.last().is_some_and(u8::is_ascii_alphabetic))
            }
            (Needle::Secret, ..) => Some(end),

            (Needle::Env, [.., b'"'], [b'"', b':', b'[' | b'"', ..])
                if self.text[start] == b'e' =>
            {
                self.check_value(needle, end, end + 2)
            }
            (Needle::Env, [.., b'\\', b'"'], [b'\\', ..]) => self.check_string_around(start),
            // This is the name of a managed field.
            (Needle::Env, [.., b'"', b'f', b':'], _) => Some(end),
            (Needle::Env, _, [next, ..]) => unless(br#""'\/:["#.contains(next)),

            _ if !self.has_fields => Some(end),
            (_, _, [b'"', ..]) => match self.text.get(skip_space(self.text, end + 1)) {
                Some(b':') => {
                    let value = skip_space(self.text, skip_space(self.text, end + 1) + 1);
                    self.check_value(needle, end, value)
                }
                _ => unless(ends_path(&self.text[..end])),
            },
            (_, _, [b'/', ..] | [b'\\', b'/', ..]) => unless(ends_path(&self.text[..end])),
            (_, _, [b'\\', b'"' | b'\\' | b'u', ..]) => self.check_string_around(start),
            _ => Some(end),
        }
    }

    /// Checks the value at `start`, whose key ends at `key_end`.
    fn check_value(&mut self, needle: Needle, key_end: usize, start: usize) -> Resume {
        // A field within a checked value counts as suspect: checking it too takes quadratic time.
        if start < self.checked {
            return None;
        }
        let place = HarmlessPlace::of(needle as u8, self.text.get(start..)?);
        if let Some(length) = place.known_length() {
            self.checked = start + length;
            return Some(key_end);
        }
        if needle == Needle::Env
            && let Some(end) = harmless_env_end(self.text, start)
        {
            place.remember(end - start);
            return Some(end);
        }
        self.checked = value_end(self.text, start, 0).ok()?;
        let value = Value::scanned(&self.text[start..self.checked]);
        let mut fields = Fields::default();
        match needle {
            Needle::Env if value.items().any(is_suspect_entry) => return None,
            Needle::Env if is_suspect_assignment(value) => return None,
            Needle::Command if may_go_on_in_args(value) => return None,
            Needle::Command | Needle::Args if inline::may_find(value.raw()) => {
                fields.command_line([value]);
            }
            Needle::Headers => fields.headers(value),
            Needle::Data if inline::may_find(value.raw()) => fields.data(value),
            _ => {}
        }
        fields.is_empty().then(|| {
            place.remember(value.raw().len());
            key_end
        })
    }

    /// Checks the JSON within the string that `at` lies in, such as `last-applied-configuration`.
    fn check_string_around(&self, at: usize) -> Resume {
        let text = self.text;
        let is_escaped = |quote| length_at_end(&text[..quote], |byte| byte == b'\\') % 2 == 1;
        let start = memchr::memrchr_iter(b'"', &text[..=at]).find(|&quote| !is_escaped(quote))?;
        let end = string_end(text, start).ok().filter(|_| self.nesting < MAX_NESTING)?;
        let text = &unescape(&text[start + 1..end - 1]);
        let mut within =
            GuardSearch { text, nesting: self.nesting + 1, checked: 0, has_data: None, ..*self };
        (!within.is_suspect()).then_some(end)
    }
}

fn has_data_key(text: &[u8]) -> bool {
    [r#""data""#, "stringData"].iter().any(|key| memmem::find(text, key.as_bytes()).is_some())
}

/// Whether `text` ends as the path of a JSON Patch to one of the fields does.
fn ends_path(text: &[u8]) -> bool {
    let ends_with = |field: &&str| {
        let before = text.strip_suffix(field.as_bytes()).unwrap_or_default();
        before.ends_with(b"/") || before.ends_with(b"u002f") || before.ends_with(b"u002F")
    };
    ["args", "command", "httpHeaders"].iter().any(ends_with)
}

/// Whether a `command` may give a meaning to `args`, by its program or by a flag at its end.
fn may_go_on_in_args(command: Value) -> bool {
    let last = command.items().last().unwrap_or(command).as_bytes().unwrap_or_default();
    short_flags::may_name_program(command.raw())
        || last.starts_with(b"-") && names::find_stem(&last).is_some()
}

/// The end of the `env` list at `start`, if it has the usual shape and plainly holds no credential.
fn harmless_env_end(text: &[u8], start: usize) -> Option<usize> {
    let mut name = expected::literal(text, start, br#"[{"name":""#)?;
    loop {
        let name_end = string_end(text, name - 1).ok()?;
        if names::find_stem(&text[name..name_end - 1]).is_some() {
            return None;
        }
        let value = expected::literal(text, name_end, br#","value":""#)?;
        let end = string_end(text, value - 1).ok()?;
        match expected::literal(text, end, br#"},{"name":""#) {
            Some(next) => name = next,
            None => {
                let end = expected::literal(text, end, b"}]")?;
                let is_plain = memchr::memchr3(b'@', b'=', b'\\', &text[start..end]).is_none();
                return is_plain.then_some(end);
            }
        }
    }
}

/// Whether `anywhere::plan` may change this item of an `env` list.
fn is_suspect_entry(entry: Value) -> bool {
    let (mut is_credential, mut has_value) = (false, false);
    for Member { key, value } in entry.members() {
        match key.raw() {
            br#""name""# => is_credential |= names::is_credential(value),
            br#""value""# if !names::holds_credential(value) => {
                has_value |= value.raw() != QUOTED_PLACEHOLDER;
            }
            br#""valueFrom""# => {}
            _ => return true,
        }
    }
    is_credential && has_value || entry.kind() == Kind::Array || is_suspect_assignment(entry)
}

fn is_suspect_assignment(value: Value) -> bool {
    !matches!(env::rewrite_assignment(value), Rewrite::Keep)
}

//! `--redact-pattern`: text to remove from the values of strings.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Context, Result};
use memchr::memmem;
use regex::bytes::Regex;

use super::escapes::Escapes;
use super::ranges;
use super::rewrite::{MARK, PLACEHOLDER, Rewrite, is_any};
use crate::json::{Edits, Kind, Value, strings};
use crate::request::certificate::CertificateSubject;

/// Patterns skip these keys, which are needed to read an event and to place it in time. No client
/// chooses their values.
const STRUCTURE: &[&str] =
    &["kind", "apiVersion", "level", "stage", "requestReceivedTimestamp", "stageTimestamp"];

/// Removing a match can make a new one, as `\bx` does in `xx`. A string that still has one after
/// this many rounds is replaced whole.
const MAX_ROUNDS: usize = 4;

#[derive(Default)]
pub struct Patterns(Vec<Regex>);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).with_context(|| format!("invalid --redact-pattern {pattern:?}"))
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the matches, and `literal`, from the strings of `event`.
    pub fn plan(&self, event: Value, literal: Option<&[u8]>, edits: &mut Edits) {
        for field in event.members().filter(|field| !is_any(field.key, STRUCTURE)) {
            let encoded = self.matching_certificate_request(field.value);
            let mut plan_strings = |value| {
                for string in strings(value) {
                    let rewritten = match encoded {
                        Some(request) if std::ptr::eq(request.raw(), string.raw()) => {
                            Rewrite::Blank
                        }
                        _ => self.rewrite(&string.as_bytes().unwrap_or_default(), literal),
                    };
                    rewritten.plan(string, edits);
                }
            };
            if field.key.is("annotations") && field.value.kind() == Kind::Object {
                let others = field.value.members().filter(|annotation| !annotation.key.is(MARK));
                others.for_each(|annotation| plan_strings(annotation.value));
            } else {
                plan_strings(field.value);
            }
        }
    }

    /// The `spec.request` of `body`, if its subject has a match. Alerts, fields and `history` decode
    /// that, and would show what a pattern is to hide.
    fn matching_certificate_request<'a>(&self, body: Value<'a>) -> Option<Value<'a>> {
        let CertificateSubject { user, groups } = CertificateSubject::of_object(body)?;
        let has_match = |name: &String| self.without_matches(name.as_bytes(), None).is_some();
        body.get("spec")?.get("request").filter(|_| groups.iter().chain([&user]).any(has_match))
    }

    /// Removes the matches from text that need not be JSON, whether they are escaped or not.
    pub fn remove_from(&self, text: &mut Cow<[u8]>) {
        if self.is_empty() {
            return;
        }
        if text.contains(&b'\\') {
            let escaped = Escapes::Json.find(text, |decoded| {
                let matches = self.0.iter().flat_map(|regex| regex.find_iter(decoded));
                ranges::merged(matches.filter(|it| !it.is_empty()).map(|it| it.range()).collect())
            });
            // A match without escapes is left to the next step, which minds placeholders.
            let has_escape = |range: &Range<usize>| text[range.clone()].contains(&b'\\');
            let escaped = Vec::from_iter(escaped.into_iter().filter(has_escape));
            ranges::replace(text, &escaped);
        }
        match self.rewrite(text, None) {
            Rewrite::Keep => {}
            Rewrite::Text(shorter) => *text = Cow::Owned(shorter),
            Rewrite::Blank => *text = Cow::Borrowed(PLACEHOLDER),
        }
    }

    fn rewrite(&self, text: &[u8], literal: Option<&[u8]>) -> Rewrite {
        let Some(mut text) = self.without_matches(text, literal) else { return Rewrite::Keep };
        for _ in 0..MAX_ROUNDS {
            match self.without_matches(&text, literal) {
                Some(shorter) => text = shorter,
                None => return Rewrite::Text(text),
            }
        }
        Rewrite::Blank
    }

    /// Replaces each match with a placeholder. Returns `None` if nothing matches outside of those.
    fn without_matches(&self, text: &[u8], literal: Option<&[u8]>) -> Option<Vec<u8>> {
        let matches = self.0.iter().flat_map(|regex| regex.find_iter(text)).map(|m| m.range());
        let literals = literal.into_iter().flat_map(|literal| occurrences(text, literal));
        let mut ranges: Vec<_> = matches.chain(literals).filter(|m| !m.is_empty()).collect();
        if ranges.is_empty() {
            return None;
        }
        // A match that reaches into a placeholder merges with it.
        ranges.extend(occurrences(text, PLACEHOLDER));
        ranges.sort_unstable_by_key(|range| range.start);
        let (mut out, mut copied) = (Vec::with_capacity(text.len()), 0);
        for range in ranges {
            if range.start > copied || copied == 0 {
                out.extend_from_slice(&text[copied..range.start]);
                out.extend_from_slice(PLACEHOLDER);
            }
            copied = copied.max(range.end);
        }
        out.extend_from_slice(&text[copied..]);
        (out != text).then_some(out)
    }
}

fn occurrences<'a>(text: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    memmem::find_iter(text, needle).map(|start| start..start + needle.len())
}

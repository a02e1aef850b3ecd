//! The message of an alert, with gaps for fields: Falco's `output`, or Sigma's `alert-message`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::field::{Field, FieldError, Transformer, falco_field_names};
use crate::select::condition::{Evaluator, Operand, Tests, compile_operand, parse_operand};

/// The length at which Falco cuts a list. Values in Sigma's messages are cut at it too.
pub const MAX_SHOWN_BYTES: usize = 1023;

const MAX_WIDTH: usize = 4096;

#[derive(Debug, Clone, Default)]
pub struct Template {
    parts: Vec<TemplatePart>,
}

#[derive(Debug, Clone)]
enum TemplatePart {
    Text(String),
    /// Falco's `%20field` has a width.
    Gap {
        name: Arc<str>,
        field: Option<Field>,
        width: Option<usize>,
    },
    /// The words for a request that took effect, and for one that did not.
    Tense(String, String),
    /// Text that is left out if a field in it is missing.
    Optional(Vec<TemplatePart>),
}

/// The values of a field, as an alert shows them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Shown {
    Missing,
    One(String),
    List(Vec<String>),
}

impl Shown {
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Missing => serde_json::Value::Null,
            Self::One(text) => text.as_str().into(),
            Self::List(texts) => texts.as_slice().into(),
        }
    }
}

/// The fields that an alert shows, each with its name.
pub type ShownFields = Vec<(Arc<str>, Shown)>;

/// A name in a template, with its field. The field is `None` for what a correlation fills in.
pub type Placeholder<'t> = (&'t Arc<str>, Option<&'t Field>);

impl Template {
    pub fn falco(text: &str, tests: &mut Tests) -> Result<Self, FieldError> {
        // Falco replaces this with the fields of its `-p` option, and by default with nothing.
        let text = text.replace("%container.info", "");
        let (mut parts, mut rest) = (Vec::new(), text.trim());
        while let Some((before, after)) = rest.split_once('%') {
            let name = after.trim_start_matches(|character: char| character.is_ascii_digit());
            let width = Some(&after[..after.len() - name.len()]).filter(|it| !it.is_empty());
            let width = width.map(|digits| digits.parse().unwrap_or(MAX_WIDTH).min(MAX_WIDTH));
            let (operand, after) = falco_gap(name)?;
            let field = Some(compile_operand(&operand, tests)?);
            parts.push(TemplatePart::Text(before.to_owned()));
            let name = name[..name.len() - after.len()].into();
            parts.push(TemplatePart::Gap { name, field, width });
            rest = after;
        }
        parts.push(TemplatePart::Text(rest.to_owned()));
        Ok(Self { parts })
    }

    /// Parses a message with `{field}`, `[did|tried to do]` and `<optional>`. The names in `given`
    /// are not fields: the caller of [`Self::render`] fills them in.
    pub fn sigma(text: &str, given: &[&str], tests: &mut Tests) -> Result<Self, String> {
        let (mut parts, mut outer, mut rest) = (Vec::new(), None, text.trim());
        while let Some(at) = rest.find(['{', '[', '<', '>', '\\']) {
            parts.push(TemplatePart::Text(rest[..at].to_owned()));
            let (sign, after) = (rest.as_bytes()[at], &rest[at + 1..]);
            let up_to = |end| after.split_once(end).ok_or(format!("the message lacks a {end}"));
            let part;
            (part, rest) = match sign {
                b'<' if outer.is_none() => {
                    (outer, rest) = (Some(std::mem::take(&mut parts)), after);
                    continue;
                }
                b'>' if let Some(before) = outer.take() => {
                    (TemplatePart::Optional(std::mem::replace(&mut parts, before)), after)
                }
                b'<' | b'>' => return Err("write \\< or \\> for such a sign".to_owned()),
                b'{' => {
                    let (name, after) = up_to('}')?;
                    let is_field = !given.contains(&name);
                    let field = is_field.then(|| Field::named(name, &mut tests.paths));
                    let field = field.transpose().map_err(|error| error.cause)?;
                    (TemplatePart::Gap { name: name.into(), field, width: None }, after)
                }
                b'[' => {
                    let (words, after) = up_to(']')?;
                    let (did, tried) = words.split_once('|').ok_or("[ ] needs a |")?;
                    (TemplatePart::Tense(did.to_owned(), tried.to_owned()), after)
                }
                _ => {
                    let (escaped, after) = after.split_at(after.ceil_char_boundary(1));
                    (TemplatePart::Text(escaped.to_owned()), after)
                }
            };
            parts.push(part);
        }
        parts.push(TemplatePart::Text(rest.to_owned()));
        if outer.is_some() { Err("the message lacks a >".to_owned()) } else { Ok(Self { parts }) }
    }

    pub fn gaps(&self) -> impl Iterator<Item = Placeholder<'_>> {
        let flat = self.parts.iter().flat_map(|part| match part {
            TemplatePart::Optional(inner) => &inner[..],
            other => std::slice::from_ref(other),
        });
        flat.filter_map(|part| match part {
            TemplatePart::Gap { name, field, .. } => Some((name, field.as_ref())),
            _ => None,
        })
    }

    /// `fill` gives the text of each gap, in order, or `None` if its field is missing.
    pub fn render(
        &self,
        took_effect: bool,
        missing: &str,
        mut fill: impl FnMut(Placeholder) -> Option<String>,
    ) -> String {
        let mut message = String::with_capacity(160);
        write_parts(&mut message, &self.parts, took_effect, missing, &mut fill);
        message
    }
}

/// Returns whether no field was missing.
fn write_parts(
    out: &mut String,
    parts: &[TemplatePart],
    took_effect: bool,
    missing: &str,
    fill: &mut dyn FnMut(Placeholder) -> Option<String>,
) -> bool {
    let mut is_complete = true;
    for part in parts {
        match part {
            TemplatePart::Text(text) => *out += text,
            TemplatePart::Tense(did, tried) => *out += if took_effect { did } else { tried },
            TemplatePart::Gap { name, field, width } => {
                let text = fill((name, field.as_ref()));
                is_complete &= text.is_some();
                match (text.as_deref().unwrap_or(missing), *width) {
                    (text, Some(width)) => *out += &format!("{text:width$.width$}"),
                    (text, None) => *out += text,
                }
            }
            TemplatePart::Optional(inner) => {
                let before = out.len();
                if !write_parts(out, inner, took_effect, missing, fill) {
                    out.truncate(before);
                }
            }
        }
    }
    is_complete
}

/// Parses the field after a `%`, and returns it with the remaining text. The longest known name
/// wins, so text may follow a field without a space.
fn falco_gap(text: &str) -> Result<(Operand, &str), String> {
    let is_call = |name: &str| text.strip_prefix(name).is_some_and(|rest| rest.starts_with('('));
    if Transformer::NAMED.iter().any(|(name, _)| is_call(name)) {
        return parse_operand(text);
    }
    // A dash ends a path, so the one field name with a dash is listed here.
    let names = falco_field_names().iter().map(String::as_str).chain(["audit-id"]);
    let known = names.filter(|name| text.starts_with(name));
    let is_in_path =
        |character: char| character.is_ascii_alphanumeric() || "._".contains(character);
    let path_length = |text: &str| {
        let path = text.split(|character| !is_in_path(character)).next().unwrap_or("");
        path.trim_end_matches('.').len()
    };
    let falco_end = known.map(str::len).max();
    let mut end = falco_end.unwrap_or_else(|| path_length(text));
    if end == 0 && !text.starts_with('[') {
        return Err("a % in the output must be followed by a field".to_owned());
    }
    // A path may go on after an index, but a field of Falco's ends with its argument.
    while text[end..].starts_with('[') {
        end += text[end..].find(']').ok_or("a [ in the output has no ]")? + 1;
        if falco_end.is_some() {
            break;
        }
        end += if text[end..].starts_with('.') { path_length(&text[end..]) } else { 0 };
    }
    Ok((parse_operand(&text[..end])?.0, &text[end..]))
}

pub fn shown(evaluator: &Evaluator, field: &Field) -> Shown {
    let lossy = |text: Vec<u8>| {
        String::from_utf8(text)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())
    };
    let mut texts = Vec::from_iter(evaluator.fields.texts(field).into_iter().map(lossy));
    match texts.len() {
        0 => Shown::Missing,
        1 if !field.is_falco_list() => Shown::One(texts.remove(0)),
        _ => Shown::List(texts),
    }
}

pub fn in_falco_style(value: &Shown) -> Option<String> {
    match value {
        Shown::Missing => None,
        Shown::One(text) => Some(text.clone()),
        Shown::List(texts) => Some(cut(format!("({})", texts.join(",")), "")),
    }
}

/// Formats a value for a Sigma message. A list shows each item once, with commas between them.
pub fn in_plain_words(value: Shown) -> Option<String> {
    let text = match value {
        Shown::Missing => return None,
        Shown::One(text) => text,
        Shown::List(mut texts) => {
            let mut seen = std::collections::HashSet::new();
            texts.retain(|text| seen.insert(text.clone()));
            texts.join(", ")
        }
    };
    Some(cut(text, "…"))
}

/// Cuts `text` to [`MAX_SHOWN_BYTES`], and appends `mark` if anything was cut off.
pub fn cut(mut text: String, mark: &str) -> String {
    if text.len() > MAX_SHOWN_BYTES {
        text.truncate(text.floor_char_boundary(MAX_SHOWN_BYTES));
        text += mark;
        text.shrink_to_fit();
    }
    text
}

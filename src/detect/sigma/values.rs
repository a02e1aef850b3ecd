//! The values of one field of a selection, and what Sigma's modifiers make of them.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;

use self::WildcardToken::{AnyCharacter, AnyText, Byte};
use super::context::SigmaContext;
use crate::detect::problems::{RulePlace, did_you_mean, one_or_many};
use crate::field::{Field, Transformer, number};
use crate::policy::{YamlData, YamlNode};
use crate::select::condition::{Comparison, Expr, Pattern, Predicate, Relation, TimePart};

const MODIFIERS: &str = "all neq exists cased contains startswith endswith re i m s ignorecase \
    multiline dotall cidr lt lte gt gte fieldref expand windash base64 base64offset utf16 utf16le \
    utf16be wide minute hour day week month year";

/// The most spellings that `windash` and `expand` may make of one value.
const MAX_SPELLINGS: usize = 10_000;

const DASHES: [&str; 5] = ["-", "/", "\u{2013}", "\u{2014}", "\u{2015}"];

/// A value with wildcards. Its text is bytes, since it may have become UTF-16.
type WildcardText = Vec<WildcardToken>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum WildcardToken {
    Byte(u8),
    AnyText,
    AnyCharacter,
}

pub fn read<'m>(
    field: Field,
    modifiers: impl Iterator<Item = &'m str>,
    node: &YamlNode,
    place: &RulePlace,
    context: &mut SigmaContext,
) -> Result<Expr, String> {
    let mut modifiers = Vec::from_iter(modifiers);
    let known = Vec::from_iter(MODIFIERS.split(' '));
    if let Some(unknown) = modifiers.iter().find(|modifier| !known.contains(modifier)) {
        return Err(format!("unknown modifier {unknown:?}{}", did_you_mean(unknown, &known)));
    }
    let mut take = |name| modifiers.extract_if(.., |modifier| *modifier == name).count() > 0;
    let (needs_all, is_negated, is_cased) = (take("all"), take("neq"), take("cased"));
    if field == Field::Strings && !modifiers.iter().any(|it| ["re", "cidr"].contains(it)) {
        modifiers.push("contains");
    }

    let mut item = DetectionItem { field, modifiers, is_cased, place, context };
    let (mut parts, mut patterns) = (Vec::new(), Vec::new());
    let null = [YamlNode { line: node.line, data: YamlData::Null }];
    for value in Some(one_or_many(node)).filter(|values| !values.is_empty()).unwrap_or(&null) {
        match item.value(value)? {
            Compiled::Patterns(own) if needs_all => parts.push(item.text_test(own)),
            Compiled::Patterns(mut own) => patterns.append(&mut own),
            Compiled::Other(expr) => parts.push(expr),
        }
    }
    if !patterns.is_empty() {
        parts.push(item.text_test(patterns));
    }
    let expr = if needs_all { Expr::All(parts) } else { Expr::Any(parts) };
    Ok(if is_negated { expr.not() } else { expr })
}

struct DetectionItem<'i, 'c> {
    field: Field,
    modifiers: Vec<&'i str>,
    is_cased: bool,
    place: &'i RulePlace,
    context: &'i mut SigmaContext<'c>,
}

/// The patterns of all values make one test, which is quicker than one for each.
enum Compiled {
    Patterns(Vec<Pattern>),
    Other(Expr),
}

impl DetectionItem<'_, '_> {
    fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// Fails if the item has a modifier other than `main` and `others`.
    fn only(&self, main: &str, others: &[&str]) -> Result<(), String> {
        match self.modifiers.iter().find(|it| **it != main && !others.contains(it)) {
            Some(other) => Err(format!("{other} cannot go with {main}")),
            None => Ok(()),
        }
    }

    fn test(&mut self, predicate: Predicate) -> Expr {
        self.context.tests.add(self.field.clone(), predicate)
    }

    fn text_test(&mut self, patterns: Vec<Pattern>) -> Expr {
        self.test(Predicate::text(patterns, !self.is_cased && !self.has("re")))
    }

    fn value(&mut self, node: &YamlNode) -> Result<Compiled, String> {
        let text = match &node.data {
            YamlData::Null => {
                self.only("null", &[])?;
                return Ok(Compiled::Other(self.test(Predicate::Null)));
            }
            // YAML 1.1 takes `yes` and `on` for true. The author may have meant either.
            YamlData::Bool(value, spelled) if self.modifiers.is_empty() => {
                let canonical = (spelled.len() > 1).then(|| value.to_string());
                let spellings = canonical.into_iter().chain([spelled.clone()]);
                return Ok(Compiled::Patterns(spellings.map(Pattern::exact).collect()));
            }
            YamlData::Number(text) if self.modifiers.is_empty() && text.contains('.') => {
                return Ok(Compiled::Other(self.test(numeric(Comparison::Equal, text)?)));
            }
            _ => node.scalar().ok_or("a value must be text; write a nested field as a.b")?,
        };
        if self.has("exists") {
            self.only("exists", &[])?;
            let is_wanted = self.place.flag(node, "the value").map_err(|problem| problem.cause)?;
            let exists = self.test(Predicate::Exists);
            return Ok(Compiled::Other(if is_wanted { exists } else { exists.not() }));
        }
        if self.has("cidr") {
            self.only("cidr", &[])?;
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            let network = network.map_err(|_| format!("{text:?} is no network like 10.0.0.0/8"))?;
            return Ok(Compiled::Other(self.test(Predicate::Networks(vec![network]))));
        }
        if self.has("fieldref") {
            return self.reference(text).map(Compiled::Other);
        }
        if self.has("re") {
            return Ok(Compiled::Patterns(vec![self.regex(text)?]));
        }
        match self.comparison(text)? {
            Some(predicate) => Ok(Compiled::Other(self.test(predicate))),
            None => self.patterns(text).map(Compiled::Patterns),
        }
    }

    fn order(&self) -> Option<Comparison> {
        self.modifiers.iter().find_map(|modifier| order_named(modifier))
    }

    fn comparison(&self, text: &str) -> Result<Option<Predicate>, String> {
        let part = self.modifiers.iter().find_map(|modifier| time_part(modifier));
        let expected = usize::from(part.is_some()) + usize::from(self.order().is_some());
        if expected == 0 {
            return Ok(None);
        }
        if self.modifiers.len() > expected {
            return Err("a comparison of numbers takes no further modifier".to_owned());
        }
        let compared = numeric(self.order().unwrap_or(Comparison::Equal), text)?;
        Ok(Some(match part {
            Some(part) => Predicate::Time(part, Box::new(compared)),
            None => compared,
        }))
    }

    fn reference(&mut self, name: &str) -> Result<Expr, String> {
        self.only("fieldref", &["contains", "startswith", "endswith", "lt", "lte", "gt", "gte"])?;
        let relation = match self.order() {
            Some(order) => Relation::NumberOrder(order),
            None if self.has("contains") => Relation::Contains,
            None if self.has("startswith") => Relation::StartsWith,
            None if self.has("endswith") => Relation::EndsWith,
            None => Relation::TextOrder(Comparison::Equal),
        };
        let other = self.context.field(name, self.place)?;
        let [own, other] = [self.field.clone(), other].map(|field| match self.is_cased {
            true => field,
            false => Field::Transformed(Transformer::FoldCase, vec![field]),
        });
        Ok(self.context.tests.add(own, Predicate::Related(relation, other)))
    }

    fn regex(&mut self, source: &str) -> Result<Pattern, String> {
        let flags = [["i", "ignorecase"], ["m", "multiline"], ["s", "dotall"]];
        // A regex matches anywhere in the text, so `contains` and its like change nothing.
        self.only("re", &[flags.as_flattened(), &["contains", "startswith", "endswith"]].concat())?;
        let given = flags.iter().filter(|names| names.iter().any(|name| self.has(name)));
        let flags = String::from_iter(given.map(|names| format!("(?{})", names[0])));
        self.context.tests.regexes.compiled(&(flags + source)).map(Pattern::Regex)
    }

    fn patterns(&mut self, text: &str) -> Result<Vec<Pattern>, String> {
        let texts = if self.has("expand") { self.expanded(text)? } else { vec![text.to_owned()] };
        let mut values = Vec::from_iter(texts.iter().map(|text| tokens(text)));
        for modifier in &self.modifiers {
            let spellings = values.iter().map(|value| modified(value, modifier));
            values = Result::<Vec<_>, _>::from_iter(spellings)?.concat();
            if values.len() > MAX_SPELLINGS {
                return Err(too_many_spellings());
            }
        }
        values.iter().map(|value| self.pattern(value)).collect()
    }

    /// `%name%` stands for each item of the Falco list of that name.
    fn expanded(&self, text: &str) -> Result<Vec<String>, String> {
        let (mut texts, mut rest) = (vec![String::new()], text);
        while let Some((before, (name, after))) =
            at_percent(rest).and_then(|(before, after)| Some((before, at_percent(after)?)))
        {
            let before = before.replace("\\%", "%");
            let items = self.context.falco.list(name).ok_or_else(|| {
                format!("the placeholder has no values; give them as `- list: {name}` in a file")
            })?;
            if texts.len() * items.len() > MAX_SPELLINGS {
                return Err(too_many_spellings());
            }
            let before = &before;
            let longer = |text| items.iter().map(move |item| format!("{text}{before}{item}"));
            (texts, rest) = (texts.iter().flat_map(longer).collect(), after);
        }
        Ok(texts.into_iter().map(|text| text + &rest.replace("\\%", "%")).collect())
    }

    fn pattern(&mut self, value: &WildcardText) -> Result<Pattern, String> {
        if !value.contains(&AnyCharacter) {
            let pieces = value.split(|token| *token == AnyText);
            return Ok(Pattern::Pieces(pieces.map(bytes).collect()));
        }
        let mut regex = if self.is_cased { "(?s)^" } else { "(?si)^" }.to_owned();
        for run in value.chunk_by(|a, b| matches!((a, b), (Byte(_), Byte(_)))) {
            match run[0] {
                AnyText => regex += ".*",
                AnyCharacter => regex += ".",
                Byte(_) => regex += &regex::escape(&String::from_utf8_lossy(&bytes(run))),
            }
        }
        self.context.tests.regexes.compiled(&(regex + "$")).map(Pattern::Regex)
    }
}

pub fn order_named(name: &str) -> Option<Comparison> {
    Some(match name {
        "lt" => Comparison::Less,
        "lte" => Comparison::AtMost,
        "gt" => Comparison::Greater,
        "gte" => Comparison::AtLeast,
        _ => return None,
    })
}

fn time_part(name: &str) -> Option<TimePart> {
    Some(match name {
        "minute" => TimePart::Minute,
        "hour" => TimePart::Hour,
        "day" => TimePart::Day,
        "week" => TimePart::Week,
        "month" => TimePart::Month,
        "year" => TimePart::Year,
        _ => return None,
    })
}

fn numeric(order: Comparison, text: &str) -> Result<Predicate, String> {
    number(text.as_bytes()).ok_or_else(|| format!("{text:?} is no number"))?;
    Ok(Predicate::NumberOrder(order, text.to_owned()))
}

fn too_many_spellings() -> String {
    format!("the value expands past the limit of {MAX_SPELLINGS} spellings")
}

/// Splits `text` into bytes and wildcards. A backslash escapes a wildcard or a backslash, and
/// stands for itself before anything else.
/// Splits at the first `%` that has no backslash before it.
fn at_percent(text: &str) -> Option<(&str, &str)> {
    let (at, _) = text.match_indices('%').find(|&(at, _)| !text[..at].ends_with('\\'))?;
    Some((&text[..at], &text[at + 1..]))
}

fn tokens(text: &str) -> WildcardText {
    let (mut tokens, mut bytes) = (WildcardText::new(), text.bytes().peekable());
    while let Some(byte) = bytes.next() {
        tokens.push(match byte {
            b'*' => AnyText,
            b'?' => AnyCharacter,
            b'\\' => Byte(bytes.next_if(|next| b"*?\\".contains(next)).unwrap_or(byte)),
            _ => Byte(byte),
        });
    }
    tokens
}

fn bytes(tokens: &[WildcardToken]) -> Vec<u8> {
    tokens
        .iter()
        .filter_map(|token| if let Byte(byte) = token { Some(*byte) } else { None })
        .collect()
}

fn literal(bytes: impl IntoIterator<Item = u8>) -> WildcardText {
    bytes.into_iter().map(Byte).collect()
}

/// The spellings that one modifier makes of a value.
fn modified(value: &WildcardText, modifier: &str) -> Result<Vec<WildcardText>, String> {
    let plain = || {
        let bytes = bytes(value);
        let is_plain = bytes.len() == value.len();
        is_plain.then_some(bytes).ok_or_else(|| format!("{modifier} takes no wildcards"))
    };
    let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
        let text = format!("{mark}{}", String::from_utf8_lossy(&plain()?));
        Ok(vec![literal(text.encode_utf16().flat_map(unit))])
    };
    let any = &[AnyText][..];
    match modifier {
        "expand" => Ok(vec![value.clone()]),
        "contains" => Ok(vec![[any, value, any].concat()]),
        "startswith" => Ok(vec![[value, any].concat()]),
        "endswith" => Ok(vec![[any, value].concat()]),
        "wide" | "utf16le" => utf16("", u16::to_le_bytes),
        "utf16be" => utf16("", u16::to_be_bytes),
        "utf16" => utf16("\u{feff}", u16::to_le_bytes),
        "base64" => Ok(vec![literal(BASE64_STANDARD.encode(plain()?).into_bytes())]),
        "base64offset" => {
            let plain = plain()?;
            Ok((0..3).map(|offset| literal(base64_at(&plain, offset))).collect())
        }
        "windash" => with_each_dash(value),
        flag => Err(format!("{flag} needs re before it")),
    }
}

/// The characters of Base64 that depend on `text` alone, when `offset` bytes stand before it.
fn base64_at(text: &[u8], offset: usize) -> Vec<u8> {
    let encoded = BASE64_STANDARD.encode([&[0; 2][..offset], text].concat()).into_bytes();
    let (start, end) = ((offset * 8).div_ceil(6), (offset + text.len()) * 8 / 6);
    encoded.get(start..end).unwrap_or_default().to_vec()
}

/// A dash or slash that starts a word may be any of [`DASHES`].
fn with_each_dash(value: &WildcardText) -> Result<Vec<WildcardText>, String> {
    let is_word = |token: Option<&WildcardToken>| match token {
        Some(Byte(byte)) => byte.is_ascii_alphanumeric() || *byte == b'_',
        _ => false,
    };
    let mut spellings = vec![WildcardText::new()];
    for (at, token) in value.iter().enumerate() {
        let starts_word = !is_word(value[..at].last()) && is_word(value.get(at + 1));
        if !(starts_word && matches!(token, Byte(b'-' | b'/'))) {
            spellings.iter_mut().for_each(|spelling| spelling.push(*token));
            continue;
        }
        let each =
            |start: &WildcardText| DASHES.map(|dash| [&start[..], &literal(dash.bytes())].concat());
        spellings = spellings.iter().flat_map(each).collect();
        if spellings.len() > MAX_SPELLINGS || spellings.len() * value.len() > 100 * MAX_SPELLINGS {
            return Err(too_many_spellings());
        }
    }
    Ok(spellings)
}

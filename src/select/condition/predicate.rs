//! What a test asks of a field's values.

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::tz::Offset;
use memchr::memmem;

use super::regexes::SharedRegex;
use crate::event::time;
use crate::field::{Field, lower_case, number, parsed};

/// What a test asks of a field. The first four variants judge all its values together. Any other
/// holds if it accepts one of them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Predicate {
    Exists,
    /// The field is missing or `null`.
    Null,
    /// There are values, and all are accepted.
    Every(Box<Predicate>),
    Related(Relation, Field),
    /// Build it with [`Predicate::text`].
    Text {
        /// The values that match as a whole, sorted by length and then by bytes.
        exact: Vec<Vec<u8>>,
        patterns: Vec<Pattern>,
        /// Values are put in lower case first, as `exact` and the pieces of `patterns` are.
        ignores_case: bool,
    },
    Not(Box<Predicate>),
    /// The number of these that accept the value is within the range.
    Count(Vec<Predicate>, std::ops::RangeInclusive<usize>),
    TextOrder(Comparison, Vec<u8>),
    NumberOrder(Comparison, String),
    Networks(Vec<IpNet>),
    /// Applies to a part of a time, in UTC.
    Time(TimePart, Box<Predicate>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// These pieces in order, with any text between them. One piece is the whole value.
    Pieces(Vec<Vec<u8>>),
    Regex(SharedRegex),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

/// How the values of two fields are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    TextOrder(Comparison),
    NumberOrder(Comparison),
    Differs,
    Contains,
    ContainsIgnoringCase,
    StartsWith,
    EndsWith,
    Subset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TimePart {
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Predicate {
    /// Accepts what any of `patterns` matches.
    pub fn text(patterns: impl IntoIterator<Item = Pattern>, ignores_case: bool) -> Self {
        let (mut exact, mut others) = (Vec::new(), Vec::new());
        for mut pattern in patterns {
            if let (Pattern::Pieces(pieces), true) = (&mut pattern, ignores_case) {
                pieces.iter_mut().for_each(|piece| *piece = lower_case(piece).into_owned());
            }
            match pattern {
                Pattern::Pieces(mut pieces) if pieces.len() == 1 => exact.append(&mut pieces),
                other => others.push(other),
            }
        }
        exact.sort_by(|a: &Vec<u8>, b| (a.len(), a).cmp(&(b.len(), b)));
        Self::Text { exact, patterns: others, ignores_case }
    }

    pub fn accepts(&self, value: &[u8]) -> bool {
        match self {
            Self::Exists => true,
            Self::Null | Self::Related(..) => false,
            Self::Every(inner) => inner.accepts(value),
            Self::Text { exact, patterns, ignores_case } => {
                let value = if *ignores_case { lower_case(value) } else { value.into() };
                let order = |known: &Vec<u8>| (known.len(), &known[..]).cmp(&(value.len(), &value));
                exact.binary_search_by(order).is_ok()
                    || patterns.iter().any(|pattern| pattern.matches(&value))
            }
            Self::Not(inner) => !inner.accepts(value),
            Self::Count(each, wanted) => {
                wanted.contains(&each.iter().filter(|inner| inner.accepts(value)).count())
            }
            Self::TextOrder(order, bound) => order.allows(value.cmp(bound)),
            Self::NumberOrder(order, bound) => {
                compare_numbers(value, bound.as_bytes()).is_some_and(|found| order.allows(found))
            }
            Self::Networks(networks) => parsed::<IpAddr>(value).is_some_and(|address| {
                // A dual-stack socket writes an IPv4 address as `::ffff:10.1.2.3`.
                let address = if value.contains(&b'.') { address.to_canonical() } else { address };
                networks.iter().any(|network| network.contains(&address))
            }),
            Self::Time(part, inner) => time::parse(value)
                .is_some_and(|micros| inner.accepts(part.of(micros).to_string().as_bytes())),
        }
    }
}

/// Whole numbers are compared exactly, however large a float would round them.
fn compare_numbers(left: &[u8], right: &[u8]) -> Option<Ordering> {
    match (parsed::<i128>(left), parsed::<i128>(right)) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}

impl Pattern {
    pub fn exact(text: impl Into<Vec<u8>>) -> Self {
        Self::Pieces(vec![text.into()])
    }

    pub fn matches(&self, value: &[u8]) -> bool {
        match self {
            // Were invalid bytes left in, `.` would not match them, and a caller could dodge a
            // rule.
            Self::Regex(regex) => regex.is_match(&String::from_utf8_lossy(value)),
            Self::Pieces(pieces) => match &pieces[..] {
                [first, middle @ .., last] => {
                    let inside = value.strip_prefix(&first[..]);
                    let inside = inside.and_then(|rest| rest.strip_suffix(&last[..]));
                    let past = |rest, piece: &Vec<u8>| {
                        let rest: &[u8] = rest;
                        Some(&rest[memmem::find(rest, piece)? + piece.len()..])
                    };
                    inside.is_some_and(|inside| middle.iter().try_fold(inside, past).is_some())
                }
                whole => whole == [value],
            },
        }
    }
}

impl Comparison {
    pub fn allows(self, found: Ordering) -> bool {
        match self {
            Self::Less => found.is_lt(),
            Self::AtMost => found.is_le(),
            Self::Equal => found.is_eq(),
            Self::AtLeast => found.is_ge(),
            Self::Greater => found.is_gt(),
        }
    }
}

impl Relation {
    pub fn holds_for_any(self, value: &[u8], others: &[Vec<u8>]) -> bool {
        others.iter().any(|other| match self {
            Self::TextOrder(order) => order.allows(value.cmp(other)),
            Self::NumberOrder(order) => {
                order.allows(compare_numbers(value, other).unwrap_or_else(|| value.cmp(other)))
            }
            Self::Differs => value != other,
            Self::Contains => memmem::find(value, other).is_some(),
            Self::ContainsIgnoringCase => {
                memmem::find(&lower_case(value), &lower_case(other)).is_some()
            }
            Self::StartsWith => value.starts_with(other),
            Self::EndsWith => value.ends_with(other),
            Self::Subset => value == other,
        })
    }
}

impl TimePart {
    fn of(self, micros: i64) -> i16 {
        let time = Offset::UTC.to_datetime(time::timestamp(micros));
        match self {
            Self::Minute => time.minute().into(),
            Self::Hour => time.hour().into(),
            Self::Day => time.day().into(),
            Self::Week => time.iso_week_date().week().into(),
            Self::Month => time.month().into(),
            Self::Year => time.year(),
        }
    }
}

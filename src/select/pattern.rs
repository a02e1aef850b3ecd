//! The values that selector flags take.

use std::net::IpAddr;

use ipnet::IpNet;

use super::TextFact;
use crate::event::Event;
use crate::event::{Stage, resources};

/// One flag's values.
#[derive(Debug, Clone)]
pub struct FlagValues<P> {
    wanted: Vec<P>,
    unwanted: Vec<P>,
}

impl<P> Default for FlagValues<P> {
    fn default() -> Self {
        Self { wanted: Vec::new(), unwanted: Vec::new() }
    }
}

impl<P> FlagValues<P> {
    /// A value with a leading `!` is negated. An error names the value.
    pub fn parse(
        values: &[String],
        pattern: impl Fn(&str) -> Result<P, String>,
    ) -> Result<Self, String> {
        let mut choice = Self::default();
        for value in values {
            let (list, text) = match value.strip_prefix('!') {
                Some(negated) => (&mut choice.unwanted, negated),
                None => (&mut choice.wanted, value.as_str()),
            };
            list.push(pattern(text).map_err(|cause| format!("{value:?}: {cause}"))?);
        }
        Ok(choice)
    }

    pub fn is_given(&self) -> bool {
        !(self.wanted.is_empty() && self.unwanted.is_empty())
    }

    #[inline]
    pub fn allows<'a>(&'a self, matches: impl Fn(&'a P) -> bool) -> bool {
        !self.is_given() || self.weigh(matches)
    }

    #[inline(never)]
    fn weigh<'a>(&'a self, matches: impl Fn(&'a P) -> bool) -> bool {
        (self.wanted.is_empty() || self.wanted.iter().any(&matches))
            && !self.unwanted.iter().any(&matches)
    }
}

impl FlagValues<Glob> {
    /// The wanted texts, if only these can match. An empty one would match an absent value too.
    pub fn only_literals(&self) -> Option<Vec<&str>> {
        let literals = self.wanted.iter().map(|glob| match &glob.parts[..] {
            [text] if !text.is_empty() => Some(text.as_str()),
            _ => None,
        });
        literals.collect::<Option<Vec<_>>>().filter(|literals| !literals.is_empty())
    }
}

/// Text in which `*` stands for any characters. Empty text matches only the empty pattern, so
/// that `*` means "has one".
#[derive(Debug, Clone)]
pub struct Glob {
    /// The pieces of text between the stars.
    parts: Vec<String>,
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self { parts: pattern.split('*').map(str::to_owned).collect() }
    }

    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.parts[..] else { return self.parts[0] == text };
        // An empty part is not compared, since `memcmp` takes a slow path for it.
        let rest = if first.is_empty() { Some(text) } else { text.strip_prefix(first.as_str()) };
        let inside =
            if last.is_empty() { rest } else { rest.and_then(|it| it.strip_suffix(last.as_str())) };
        let after =
            |rest: &'_ str, part: &String| rest.find(part.as_str()).map(|at| at + part.len());
        let found = inside.and_then(|inside| {
            middle.iter().try_fold(0, |at, part| Some(at + after(&inside[at..], part)?))
        });
        !text.is_empty() && found.is_some()
    }
}

pub fn stage_pattern(text: &str) -> Result<Glob, String> {
    let glob = Glob::new(text);
    if Stage::ALL.iter().any(|stage| glob.matches(stage.name())) {
        return Ok(glob);
    }
    Err(format!("no such stage; the stages are {}", Stage::ALL.map(Stage::name).join(", ")))
}

/// `RESOURCE[.GROUP][/SUBRESOURCE]`. What is left out matches anything.
#[derive(Debug, Clone)]
pub struct ResourcePattern {
    /// Each thing that the part before the slash may mean, as a resource and its group.
    readings: Vec<(Glob, Option<Glob>)>,
    subresource: Option<Glob>,
}

impl ResourcePattern {
    pub fn new(pattern: &str) -> Self {
        let (typed, subresource) = split_off(pattern, '/');
        let lower = typed.to_ascii_lowercase();
        // The name as it was typed always counts, as a custom resource may be called `deploy`.
        let mut readings = vec![split_off(typed, '.')];
        let mut add = |reading: (_, _)| {
            let covers = |known: &(_, _)| [reading, (reading.0, None)].contains(known);
            if !readings.iter().any(covers) {
                readings.push(reading);
            }
        };
        let (name, group) = resources::split_group(&lower);
        add((name, group));
        if let Some(meant) = resources::find(typed) {
            // A built-in resource may be in a second group, as Events are and Ingresses were.
            let is_same = |other: &resources::BuiltInResource| {
                other.plural == meant.plural && (group.is_none() || other.group == meant.group)
            };
            resources::all().filter(is_same).for_each(|same| add((same.plural, Some(same.group))));
        }
        let globs = |(name, group): (&str, Option<&str>)| (Glob::new(name), group.map(Glob::new));
        Self {
            readings: readings.into_iter().map(globs).collect(),
            subresource: subresource.map(Glob::new),
        }
    }

    pub fn matches(&self, event: &Event) -> bool {
        let allows = |glob: &Option<Glob>, part: TextFact| {
            glob.as_ref().is_none_or(|glob| glob.matches(&part.of(event).unwrap_or_default()))
        };
        let resource = TextFact::Resource.of(event).unwrap_or_default();
        let is_meant =
            |(name, group): &(Glob, _)| name.matches(&resource) && allows(group, TextFact::Group);
        self.readings.iter().any(is_meant) && allows(&self.subresource, TextFact::Subresource)
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// The status codes that a value such as `403`, `5xx` or `4*` stands for.
#[derive(Debug, Clone)]
pub struct CodePattern(Vec<i64>);

impl CodePattern {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let glob = Glob::new(pattern);
        let fits = |code: &i64| {
            let digits = code.to_string();
            let same = |(wanted, digit): (char, char)| {
                wanted == digit || wanted.eq_ignore_ascii_case(&'x')
            };
            glob.matches(&digits)
                || (pattern.len() == 3 && pattern.chars().zip(digits.chars()).all(same))
        };
        let codes: Vec<_> = (100..600).filter(fits).collect();
        if codes.is_empty() {
            return Err("expected an HTTP status such as 403, or a class such as 5xx".into());
        }
        Ok(Self(codes))
    }

    pub fn matches(&self, code: i64) -> bool {
        self.0.binary_search(&code).is_ok()
    }
}

#[derive(Debug, Clone)]
pub enum Address {
    Network(IpNet),
    Spelling(Glob),
}

impl Address {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        if pattern.contains('*') {
            return Ok(Self::Spelling(Glob::new(pattern)));
        }
        let single = || pattern.parse::<IpAddr>().map(|address| address.to_canonical().into());
        let network = pattern.parse().or_else(|_| single());
        network
            .map(Self::Network)
            .map_err(|_| "expected an IP address, or a network such as 10.0.0.0/8".into())
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Spelling(glob) => glob.matches(text),
            Self::Network(network) => text.parse::<IpAddr>().is_ok_and(|address| {
                network.contains(&address) || network.contains(&address.to_canonical())
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Glob;
    use crate::json::tests::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_glob_matches_what_its_regex_does(pattern in "[aé*]{0,5}", text in "[aé]{1,6}") {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(Glob::new(&pattern).matches(&text), regex.is_match(&text));
        }
    }
}

//! How often a right was used, and on which objects. No sum depends on the order of the events.

use std::ops::AddAssign;

use super::names::{FEW_NAMES, looks_generated};

#[derive(Default)]
pub struct Usage {
    pub total: Uses,
    /// Whether some request had no name, so that no list of names would allow it.
    pub has_unnamed: bool,
    /// Whether the names were too many, or one looked generated.
    has_varying_names: bool,
    /// The uses of each name. The list is empty once `has_unnamed` or `has_varying_names` is set.
    pub names: Vec<(Box<str>, Uses)>,
}

/// How often a right was used and when, for the comment on its rule.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub direct: u64,
    /// The uses by requests that have another verb, and need this one as well.
    pub implied: u64,
    pub first: Option<i64>,
    pub last: Option<i64>,
}

impl Usage {
    pub fn note(&mut self, name: &str, counts: Uses) {
        self.total += counts;
        if name.is_empty() {
            self.has_unnamed = true;
            self.names = Vec::new();
        } else {
            self.add_name(name, counts);
        }
    }

    fn add_name(&mut self, name: &str, counts: Uses) {
        if self.has_unnamed || self.has_varying_names {
            return;
        }
        if let Some((_, sum)) = self.names.iter_mut().find(|(known, _)| **known == *name) {
            *sum += counts;
        } else if self.names.len() == FEW_NAMES || looks_generated(name) {
            self.has_varying_names = true;
            self.names = Vec::new();
        } else {
            // Most rights have one name, and there can be very many rights.
            self.names.reserve_exact(1);
            self.names.push((name.into(), counts));
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.total += more.total;
        self.has_unnamed |= more.has_unnamed;
        self.has_varying_names |= more.has_varying_names;
        if self.has_unnamed || self.has_varying_names {
            self.names = Vec::new();
        }
        more.names.iter().for_each(|(name, counts)| self.add_name(name, *counts));
    }
}

impl Uses {
    pub fn at(time: Option<i64>, direct: u64, implied: u64) -> Self {
        Self { direct, implied, first: time, last: time }
    }

    /// An implied verb mostly shares its rule with the request's own, and must not count it twice.
    pub fn count(&self) -> u64 {
        if self.direct > 0 { self.direct } else { self.implied }
    }
}

impl AddAssign for Uses {
    fn add_assign(&mut self, more: Self) {
        self.direct += more.direct;
        self.implied += more.implied;
        self.first = self.first.into_iter().chain(more.first).min();
        self.last = self.last.max(more.last);
    }
}

/// What the comment on a rule says.
#[derive(Clone, Copy, Default)]
pub struct RuleEvidence {
    pub uses: Uses,
    /// Whether the rule lists no names only because those seen were many or changing.
    pub has_dropped_names: bool,
}

impl RuleEvidence {
    pub fn include(&mut self, more: Self) {
        self.uses += more.uses;
        self.has_dropped_names |= more.has_dropped_names;
    }
}

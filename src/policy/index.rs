//! Finds the first matching rule at a cost that hardly depends on the number of rules.
//!
//! A rule becomes one *clause* for each entry of its `resources`, so that a clause is a plain AND
//! of attributes. For each attribute a table maps a value to the set of clauses that accept it.
//! The lowest clause in the intersection wins. An attribute is read from the event only when the
//! clause that is in the lead asks about it, and then it narrows all the others as well.

use std::borrow::Cow;
use std::ops::{BitAnd, BitOr};

use foldhash::HashMap;

use super::request::has_user;
use super::{GroupResources, LocatedText, PolicyRule};
use crate::event::{Event, EventKey, RefKey, UserKey};
use crate::json::Value;

/// The clauses in one page. It is fixed so that sets fit on the stack; long policies have more
/// pages.
const PAGE: usize = 512;

#[derive(Debug, Clone)]
pub struct RuleIndex(Vec<RulePage>);

impl RuleIndex {
    pub fn new(rules: &[PolicyRule]) -> Self {
        let mut pages: Vec<RulePage> = Vec::new();
        let any_resource = [GroupResources::default()];
        for (position, rule) in rules.iter().enumerate() {
            let entries = if rule.resources.is_empty() { &any_resource } else { &*rule.resources };
            for entry in entries {
                if pages.last().is_none_or(|page| page.clauses.len() == PAGE) {
                    pages.push(RulePage::default());
                }
                pages.last_mut().expect("just pushed").add(position, rule, entry);
            }
        }
        Self(pages)
    }

    #[inline]
    pub fn first_match(&self, event: &Event) -> Option<usize> {
        self.0.iter().find_map(|page| page.first_match(event))
    }
}

/// What a clause can ask about. The cheap and selective attributes come first, and are read first.
#[derive(Debug, Clone, Copy)]
enum Attribute {
    Verb,
    Resource,
    User,
    Group,
    Path,
    UserGroups,
    Target,
}

impl Attribute {
    const ALL: [Self; 7] = {
        use Attribute::*;
        [Verb, Resource, User, Group, Path, UserGroups, Target]
    };
}

#[derive(Debug, Clone, Copy)]
struct Clause {
    rule: usize,
    /// One bit for each [`Attribute`] that the clause asks about.
    asks: u8,
}

#[derive(Debug, Clone, Default)]
struct RulePage {
    clauses: Vec<Clause>,
    for_resources: Set,
    for_paths: Set,
    verbs: RulesByValue,
    users: RulesByValue,
    user_groups: RulesByValue,
    groups: RulesByValue,
    resources: ResourceTable,
    namespaces: RulesByValue,
    names: RulesByValue,
    paths: PathTable,
}

impl RulePage {
    fn add(&mut self, position: usize, rule: &PolicyRule, entry: &GroupResources) {
        let clause = self.clauses.len();
        if rule.non_resource_urls.is_empty() {
            self.for_resources.insert(clause);
        }
        if !rule.is_for_resources() {
            self.for_paths.insert(clause);
        }
        let any_group = rule.resources.is_empty() || entry.group.value == "*";
        let groups = if any_group { &[] } else { std::slice::from_ref(&entry.group) };
        let asked = Attribute::ALL.map(|attribute| match attribute {
            Attribute::Verb => self.verbs.add(clause, &rule.verbs),
            Attribute::Resource => self.resources.add(clause, &entry.resources),
            Attribute::User => self.users.add(clause, &rule.users),
            Attribute::Group => self.groups.add(clause, groups),
            Attribute::Path => self.paths.add(clause, &rule.non_resource_urls),
            Attribute::UserGroups => self.user_groups.add(clause, &rule.user_groups),
            Attribute::Target => {
                self.namespaces.add(clause, &rule.namespaces)
                    | self.names.add(clause, &entry.resource_names)
            }
        });
        let asks = asked.iter().rev().fold(0, |bits, &asked| bits << 1 | u8::from(asked));
        self.clauses.push(Clause { rule: position, asks });
    }

    fn first_match(&self, event: &Event) -> Option<usize> {
        let mut left =
            if event.is_resource_request() { self.for_resources } else { self.for_paths };
        let mut seen = 0;
        loop {
            let leader = self.clauses[left.first()?];
            let open = leader.asks & !seen;
            if open == 0 {
                return Some(leader.rule);
            }
            let next = open.trailing_zeros();
            seen |= 1 << next;
            left = left & self.accepting(Attribute::ALL[next as usize], event);
        }
    }

    #[inline]
    fn accepting(&self, attribute: Attribute, event: &Event) -> Set {
        match attribute {
            Attribute::Verb => self.verbs.accepting(&bytes(event.get(EventKey::Verb))),
            Attribute::Resource => self.resources.accepting(
                &bytes(event.object_ref(RefKey::Resource)),
                &bytes(event.object_ref(RefKey::Subresource)),
            ),
            Attribute::User if !has_user(event) => self.users.indifferent,
            Attribute::User => self.users.accepting(&bytes(event.user(UserKey::Username))),
            Attribute::Group => self.groups.accepting(&bytes(event.object_ref(RefKey::ApiGroup))),
            Attribute::Path => self.paths.accepting(&event.path()),
            Attribute::UserGroups => {
                let groups = event.user(UserKey::Groups).into_iter().flat_map(Value::items);
                let table = &self.user_groups;
                let named = groups.filter_map(Value::as_bytes).map(|group| table.named.get(&group));
                named.fold(table.indifferent, Set::bitor)
            }
            Attribute::Target => {
                let target = event.target();
                self.namespaces.accepting(&target.namespace) & self.names.accepting(&target.name)
            }
        }
    }
}

#[inline]
fn bytes(value: Option<Value<'_>>) -> Cow<'_, [u8]> {
    value.and_then(Value::as_bytes).unwrap_or_default()
}

/// A bit set of the clauses of one page.
#[derive(Debug, Clone, Copy, Default)]
struct Set([u64; PAGE / 64]);

impl Set {
    fn insert(&mut self, clause: usize) {
        self.0[clause / 64] |= 1 << (clause % 64);
    }

    #[inline]
    fn first(&self) -> Option<usize> {
        let word = self.0.iter().position(|&word| word != 0)?;
        Some(word * 64 + self.0[word].trailing_zeros() as usize)
    }
}

impl BitAnd for Set {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl BitOr for Set {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

/// The clauses that name each value.
#[derive(Debug, Clone, Default)]
struct Named {
    by_value: HashMap<Box<[u8]>, Set>,
    /// It stands apart because `memcmp` takes a slow path for a slice that points nowhere.
    empty: Set,
}

impl Named {
    fn insert(&mut self, value: &str, clause: usize) {
        match value {
            "" => self.empty.insert(clause),
            _ => self.by_value.entry(value.as_bytes().into()).or_default().insert(clause),
        }
    }

    #[inline]
    fn get(&self, value: &[u8]) -> Set {
        if value.is_empty() {
            self.empty
        } else {
            self.by_value.get(value).copied().unwrap_or_default()
        }
    }
}

#[derive(Debug, Clone, Default)]
struct RulesByValue {
    indifferent: Set,
    named: Named,
}

impl RulesByValue {
    /// Returns whether the clause asks about this attribute, as the other tables' `add` do.
    fn add(&mut self, clause: usize, values: &[LocatedText]) -> bool {
        if values.is_empty() {
            self.indifferent.insert(clause);
        }
        values.iter().for_each(|text| self.named.insert(&text.value, clause));
        !values.is_empty()
    }

    #[inline]
    fn accepting(&self, value: &[u8]) -> Set {
        self.indifferent | self.named.get(value)
    }
}

#[derive(Debug, Clone, Default)]
struct ResourceTable {
    indifferent: Set,
    /// The clauses for `pods`, `pods/log` and `pods/*`. Plain `pods` has the empty subresource.
    by_resource: HashMap<Box<[u8]>, RulesByValue>,
    /// The clauses for patterns such as `*/log`.
    by_subresource: Named,
}

impl ResourceTable {
    fn add(&mut self, clause: usize, patterns: &[LocatedText]) -> bool {
        if patterns.is_empty() || patterns.iter().any(|pattern| pattern.value == "*") {
            self.indifferent.insert(clause);
            return false;
        }
        for LocatedText { value: pattern, .. } in patterns {
            let (resource, subresource) = match pattern.split_once('/') {
                Some((_, "")) => continue,
                Some(parts) => parts,
                None => (pattern.as_str(), ""),
            };
            if resource == "*" {
                self.by_subresource.insert(subresource, clause);
            }
            let table = self.by_resource.entry(resource.as_bytes().into()).or_default();
            match subresource {
                "*" => table.indifferent.insert(clause),
                _ => table.named.insert(subresource, clause),
            }
        }
        true
    }

    #[inline]
    fn accepting(&self, resource: &[u8], subresource: &[u8]) -> Set {
        let mut clauses = self.indifferent;
        if let Some(table) = self.by_resource.get(resource) {
            clauses = clauses | table.accepting(subresource);
        }
        if !subresource.is_empty() {
            clauses = clauses | self.by_subresource.get(subresource);
        }
        clauses
    }
}

#[derive(Debug, Clone, Default)]
struct PathTable {
    exact: RulesByValue,
    prefixes: Named,
    prefix_lengths: Vec<usize>,
}

impl PathTable {
    fn add(&mut self, clause: usize, urls: &[LocatedText]) -> bool {
        for prefix in urls.iter().filter_map(|url| url.value.strip_suffix('*')) {
            self.prefixes.insert(prefix, clause);
            if !self.prefix_lengths.contains(&prefix.len()) {
                self.prefix_lengths.push(prefix.len());
            }
        }
        self.exact.add(clause, urls)
    }

    fn accepting(&self, path: &[u8]) -> Set {
        let prefixes = self.prefix_lengths.iter().filter_map(|&length| path.get(..length));
        prefixes
            .map(|prefix| self.prefixes.get(prefix))
            .fold(self.exact.accepting(path), Set::bitor)
    }
}

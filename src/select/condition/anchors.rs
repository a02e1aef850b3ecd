//! Finds the few of many conditions that an event could meet, by one search for text in a field.
//!
//! An *anchor* is a piece of text that a field must contain, in any case, for a condition to hold.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use ipnet::IpNet;
use regex_syntax::hir::{Hir, HirKind};

use super::evaluator::Evaluator;
use super::expr::{Expr, Test, Tests};
use super::predicate::{Pattern, Predicate};
use crate::field::Field;

/// Above this much text the search uses a slower automaton, which takes far less memory.
const MAX_DFA_TEXT_BYTES: usize = 24_000;

/// The start of a long text is anchor enough.
const MAX_ANCHOR_BYTES: usize = 48;

const FEW_SHARERS: usize = 4;

/// A condition holds only if one of these is found.
type AnchorSet<'t> = Vec<(&'t Field, Vec<u8>)>;

type ConditionsByText = BTreeMap<Vec<u8>, Vec<usize>>;

#[derive(Debug, Default)]
pub struct Anchors {
    pub fields: Vec<FieldSearch>,
    /// For each condition, its places in `fields`. `None` if it has no anchors.
    pub of_condition: Vec<Option<Vec<usize>>>,
}

#[derive(Debug)]
pub struct FieldSearch {
    field: Field,
    search: AhoCorasick,
    /// For each text of the search, the conditions that it is an anchor of.
    conditions: Vec<Vec<usize>>,
}

impl Anchors {
    /// `is_known` names the tests that the caller settles by other means.
    pub fn new(conditions: &[Expr], tests: &Tests, is_known: impl Fn(&Test) -> bool) -> Self {
        let mut chooser = Chooser { tests, is_known: &is_known, sharers: HashMap::new() };
        for id in conditions.iter().flat_map(Expr::tests) {
            for anchor in chooser.of_expr(&Expr::Test(id)).unwrap_or_default() {
                *chooser.sharers.entry(anchor).or_default() += 1;
            }
        }
        let mut texts: Vec<(&Field, ConditionsByText)> = Vec::new();
        let mut places = HashMap::new();
        let mut of_condition = Vec::new();
        for (condition, expr) in conditions.iter().enumerate() {
            let add = |(field, text): (_, Vec<u8>)| {
                let place = *places.entry(field).or_insert_with(|| {
                    texts.push((field, BTreeMap::new()));
                    texts.len() - 1
                });
                texts[place].1.entry(text).or_default().push(condition);
                place
            };
            let mut own: Option<Vec<usize>> =
                chooser.of_expr(expr).map(|set| set.into_iter().map(add).collect());
            own.iter_mut().for_each(Vec::dedup);
            of_condition.push(own);
        }
        let fields = texts.into_iter().map(|(field, texts)| FieldSearch::new(field, texts));
        match fields.collect() {
            Some(fields) => Self { fields, of_condition },
            None => Self { fields: Vec::new(), of_condition: vec![None; conditions.len()] },
        }
    }
}

impl FieldSearch {
    fn new(field: &Field, texts: ConditionsByText) -> Option<Self> {
        let is_small = texts.keys().map(Vec::len).sum::<usize>() <= MAX_DFA_TEXT_BYTES;
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).kind(is_small.then_some(AhoCorasickKind::DFA));
        let search = builder.build(texts.keys()).ok()?;
        Some(Self { field: field.clone(), search, conditions: texts.into_values().collect() })
    }

    /// Calls `found` with each condition that has an anchor in the event, perhaps several times.
    pub fn search(&self, scope: &Evaluator, mut found: impl FnMut(usize)) {
        // One value can hold millions of hits, and one text can anchor thousands of conditions.
        let mut hits_left = 4 * self.conditions.len();
        let gives_up = scope.fields.any(&self.field, &mut |item| {
            let text = item.text();
            // Some letters beyond ASCII are the capitals of ASCII ones.
            if !text.is_ascii() {
                return true;
            }
            for hit in self.search.find_overlapping_iter(&*text) {
                let Some(left) = hits_left.checked_sub(1) else { return true };
                hits_left = left;
                self.conditions[hit.pattern()].iter().for_each(|&condition| found(condition));
            }
            false
        });
        if gives_up {
            self.conditions.iter().flatten().for_each(|&condition| found(condition));
        }
    }
}

struct Chooser<'t> {
    tests: &'t Tests,
    is_known: &'t dyn Fn(&Test) -> bool,
    /// How many conditions could have each anchor.
    sharers: HashMap<(&'t Field, Vec<u8>), usize>,
}

impl<'t> Chooser<'t> {
    fn of_expr(&self, expr: &Expr) -> Option<AnchorSet<'t>> {
        let of_part = |part| self.of_expr(part);
        match expr {
            Expr::Not(_) => None,
            Expr::Test(id) => {
                let test = Some(self.tests.get(*id)).filter(|test| !(self.is_known)(test))?;
                let anchor = |text: Vec<u8>| {
                    let start = &text[..text.len().min(MAX_ANCHOR_BYTES)];
                    let is_usable = !text.is_empty() && text.is_ascii();
                    is_usable.then(|| (&test.field, start.to_ascii_lowercase()))
                };
                of_predicate(&test.predicate)?.into_iter().map(anchor).collect()
            }
            Expr::Any(parts) => {
                Some(Option::<Vec<_>>::from_iter(parts.iter().map(of_part))?.concat())
            }
            // A text that many conditions share, such as `system:`, is in many events too, and
            // would have them all evaluated. Otherwise cheap fields are best, and then long texts.
            Expr::All(parts) => parts.iter().filter_map(of_part).min_by_key(|set| {
                let sharers = set.iter().filter_map(|anchor| self.sharers.get(anchor)).max();
                let cost = set.iter().map(|(field, _)| field.cost() / 2).max();
                let length = set.iter().map(|(_, text)| text.len()).min();
                (sharers.map(|sharers| sharers / FEW_SHARERS), cost, Reverse(length))
            }),
        }
    }
}

/// Texts of which any accepted value contains one.
fn of_predicate(predicate: &Predicate) -> Option<Vec<Vec<u8>>> {
    match predicate {
        Predicate::Every(inner) => of_predicate(inner),
        Predicate::Networks(networks) => networks.iter().map(of_network).collect(),
        Predicate::Count(each, wanted) if *wanted.start() > 0 => {
            Some(Option::<Vec<_>>::from_iter(each.iter().map(of_predicate))?.concat())
        }
        Predicate::Text { exact, patterns, .. } => {
            let mut texts = exact.clone();
            for pattern in patterns {
                match pattern {
                    Pattern::Pieces(pieces) => {
                        texts.push(pieces.iter().max_by_key(|piece| piece.len())?.clone());
                    }
                    Pattern::Regex(regex) => texts.extend(of_regex(regex.source())?),
                }
            }
            Some(texts)
        }
        _ => None,
    }
}

/// The numbers that every address of an IPv4 network starts with.
fn of_network(network: &IpNet) -> Option<Vec<u8>> {
    let IpNet::V4(network) = network else { return None };
    let fixed = &network.network().octets()[..usize::from(network.prefix_len() / 8).min(3)];
    Some(String::from_iter(fixed.iter().map(|number| format!("{number}."))).into_bytes())
}

fn of_regex(source: &str) -> Option<Vec<Vec<u8>>> {
    // Where case is ignored the parser gives classes in the place of letters. The search ignores
    // case anyway, and gives up on text beyond ASCII, so the flag can be left out.
    let source =
        ["(?i)", "(?si)"].iter().find_map(|flags| source.strip_prefix(flags)).unwrap_or(source);
    of_syntax(&regex_syntax::parse(source).ok()?)
}

/// The parser limits how deep a regex is nested.
fn of_syntax(regex: &Hir) -> Option<Vec<Vec<u8>>> {
    match regex.kind() {
        HirKind::Literal(text) => Some(vec![text.0.to_vec()]),
        HirKind::Capture(group) => of_syntax(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => of_syntax(&repeated.sub),
        HirKind::Alternation(each) => {
            Some(Option::<Vec<_>>::from_iter(each.iter().map(of_syntax))?.concat())
        }
        HirKind::Concat(parts) => {
            parts.iter().filter_map(of_syntax).max_by_key(|texts| texts.iter().map(Vec::len).min())
        }
        _ => None,
    }
}

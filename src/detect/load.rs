//! Reads all sources of rules, and tells Falco's from Sigma's by their content.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::draft::{Logic, RuleDraft};
use super::falco::FalcoDefinitions;
use super::files::{self, RuleFile};
use super::link::Linker;
use super::problems::{RulePlace, one_or_many};
use super::reach;
use super::rule::{RuleConfig, RuleSet};
use super::sigma::{self, SigmaContext, SigmaDocument};
use crate::diagnostic::{Diagnostic, DiagnosticCode, DiagnosticLevel};
use crate::policy::{Policy, YamlData, YamlNode, yaml_documents};
use crate::sys::plural::counted;

/// A run logs this many warnings about its rules. `detect --check` lists all.
const MAX_LOGGED: usize = 20;

/// Loads the rules and logs their warnings. Any error fails the whole load, so that no rule is
/// missing unnoticed.
pub fn load_rules(config: &RuleConfig) -> Result<Arc<RuleSet>> {
    let (rules, problems) = check_rules(config, None);
    let (errors, others): (Vec<_>, Vec<_>) = problems.iter().partition(|it| it.is_error());
    for problem in others.iter().take(MAX_LOGGED) {
        match problem.severity == DiagnosticLevel::Note {
            true => tracing::info!("note: {}", problem.located()),
            false => tracing::warn!("{}", problem.located()),
        }
    }
    if let Some(more @ 1..) = others.len().checked_sub(MAX_LOGGED) {
        tracing::warn!("`audit-proc detect --check` lists {more} more of these");
    }
    if !errors.is_empty() {
        let lines = String::from_iter(errors.iter().map(|error| format!("\n{}", error.located())));
        bail!("the rules have {}{lines}", counted(errors.len(), "error"));
    }
    Ok(Arc::new(rules))
}

/// The rules that load, and all problems. `policy` is the one that the events are logged under.
pub fn check_rules(config: &RuleConfig, policy: Option<&Policy>) -> (RuleSet, Vec<Diagnostic>) {
    let mut problems = Vec::new();
    let files = config.sources.iter().flat_map(|source| files::read(source, &mut problems));
    let (rules, mut in_rules) = build(&Vec::from_iter(files), config, policy);
    problems.append(&mut in_rules);

    if rules.alerting().next().is_none() && !problems.iter().any(Diagnostic::is_error) {
        let names = Vec::from_iter(config.sources.iter().map(|source| source.to_string_lossy()));
        let place = RulePlace { file: names.join(", ").into(), line: 0 };
        let cause = "no rule is left that could raise an alert; to add to the built-in rules, name \
                     builtin too";
        problems.push(place.error(cause));
    }
    problems.sort_by_cached_key(|it| (it.file.clone(), it.line, it.severity, it.cause.clone()));
    problems.dedup();
    (rules, problems)
}

/// The rules of one file, for fuzzing.
pub fn rules_from_text(text: &[u8], policy: Option<&Policy>) -> RuleSet {
    let place = RulePlace { file: "rules".into(), line: 0 };
    let file = RuleFile { place, text: text.to_vec().into(), is_builtin: false };
    build(&[file], &RuleConfig::default(), policy).0
}

fn build(
    files: &[RuleFile],
    config: &RuleConfig,
    policy: Option<&Policy>,
) -> (RuleSet, Vec<Diagnostic>) {
    let mut linker = Linker::default();
    let problems = &mut linker.problems;
    let (mut falco, mut sigma_documents) = (FalcoDefinitions::default(), Vec::new());
    for file in files {
        for document in documents(file, problems) {
            let place = file.place.at(&document);
            match &document.data {
                YamlData::List(items) => falco.add(items, &file.place, problems),
                _ if sigma::is_sigma(&document) => sigma_documents.push((file, document)),
                _ if document.text_of("kind") == Some("Policy") => {
                    problems.push(place.warning("skipped, since this is a policy; see --policy"));
                }
                _ => problems.push(place.error(
                    "expected a list of Falco's rules, or a Sigma rule with title and detection",
                )),
            }
        }
    }

    for rule in falco.compile(&mut linker.tests, problems) {
        add_rule(&mut linker, rule, Vec::new(), policy);
    }
    for (file, document) in sigma_documents {
        let (tests, falco) = (&mut linker.tests, &falco);
        let mut context = SigmaContext { file: &file.place, tests, problems: Vec::new(), falco };
        let read = sigma::read(&document, file.is_builtin, &mut context);
        let mut own = context.problems;
        match read {
            Ok(SigmaDocument::Rule(rule)) => add_rule(&mut linker, *rule, own, policy),
            Ok(SigmaDocument::Filter(filter)) => {
                linker.filters.push(filter);
                linker.problems.append(&mut own);
            }
            Err(error) => linker.problems.extend(own.into_iter().chain([error])),
        }
    }
    linker.link(&falco.switches, config)
}

/// Hands a rule to the linker, with a warning if it can never fire. `own` are the problems found in
/// reading it. The warnings among them are about fields that no event has.
fn add_rule(
    linker: &mut Linker,
    rule: RuleDraft,
    mut own: Vec<Diagnostic>,
    policy: Option<&Policy>,
) {
    let never_fires = |line, why: &str| {
        let cause = format!("rule {:?} can never fire: {why}", rule.about.title);
        rule.about.place.on_line(line).warning(cause)
    };
    if let Logic::Events(condition, _) = &rule.logic
        && rule.is_enabled
        && !own.iter().any(Diagnostic::is_error)
    {
        if !own.is_empty() && reach::why_never(condition, &linker.tests, None).is_some() {
            own.iter_mut().for_each(|it| *it = never_fires(it.line, &it.cause));
        } else if let Some(why) = reach::why_never(condition, &linker.tests, policy) {
            own.push(never_fires(rule.about.place.line, &why));
        } else if let Some(stream) = reach::stream_only_by_create(condition, &linker.tests) {
            own.push(rule.about.place.warning(format!(
                "rule {:?} misses {stream} by current clients: it needs the verb create, and a \
                 WebSocket has the verb get",
                rule.about.title
            )));
        }
    }
    linker.problems.append(&mut own);
    linker.add(rule);
}

fn documents(file: &RuleFile, problems: &mut Vec<Diagnostic>) -> Vec<YamlNode> {
    let mut diagnostics = Vec::new();
    let read = yaml_documents(&file.text, &mut diagnostics);
    let mut documents = Vec::new();
    for document in read.as_deref().unwrap_or_default() {
        match &document.data {
            YamlData::Null => {}
            // A list of Sigma rules is what a conversion to JSON gives.
            YamlData::List(items) if items.iter().any(sigma::is_sigma) => {
                documents.extend_from_slice(items)
            }
            _ => documents.push(document.clone()),
        }
    }
    if read.is_ok() && documents.is_empty() {
        problems.push(file.place.warning("this file has no rules"));
    }
    // Descriptions are prose, in which typographic characters do no harm.
    let prose = Vec::from_iter(documents.iter().flat_map(one_or_many).flat_map(prose_lines));
    let is_prose = |line| {
        prose.get(prose.partition_point(|it| it.end <= line)).is_some_and(|it| it.contains(&line))
    };
    diagnostics.retain(|it| it.code != DiagnosticCode::LookalikeCharacter || !is_prose(it.line));
    // A rule that has lost a value to a tag would match other events than it says.
    for diagnostic in diagnostics.iter_mut().filter(|it| it.code == DiagnosticCode::YamlTag) {
        diagnostic.severity = DiagnosticLevel::Error;
    }
    problems
        .extend(diagnostics.into_iter().chain(read.err()).map(|it| it.in_file(&file.place.file)));
    documents
}

/// The lines of those keys of a rule that only people read.
fn prose_lines(rule: &YamlNode) -> impl Iterator<Item = Range<usize>> {
    const PROSE: [&str; 6] = ["title", "description", "desc", "output", "falsepositives", "author"];
    let entries = rule.entries();
    let prose = entries.iter().enumerate().filter(|(_, (key, _))| PROSE.contains(&&*key.value));
    prose.map(|(at, (key, value))| {
        let last_item = one_or_many(value).last().map_or(key.line, |item| item.line);
        key.line..entries.get(at + 1).map_or(last_item + 1, |(next, _)| next.line)
    })
}

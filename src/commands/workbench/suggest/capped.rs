//! A frame that records each request at the lower of two levels: the base policy's and the standard
//! frame's.
//!
//! Each rule of the base becomes a run of rules, one for each rule of the standard frame that it
//! overlaps. The run matches exactly what the base's rule matches, since the standard frame ends in
//! a catch-all, and none of it is at a higher level. So no request is recorded at more than before.

use anyhow::{Context, Result};

use super::frame::{Frame, FrameRule};
use super::overlap::{is_covered, narrowed};
use crate::commands::yaml::{quoted, quoted_list};
use crate::event::{Level, Stage};
use crate::policy::{LocatedText, Policy, PolicyRule};

pub fn frame_under(base: &Policy, standard: &Frame) -> Result<Frame> {
    let mut kept = Vec::<(String, PolicyRule)>::new();
    for (position, rule) in base.rules().iter().enumerate() {
        let rule = PolicyRule { omit_stages: omitted_stages(base, position), ..rule.clone() };
        let origin = format!("Rule {} of the base (line {})", position + 1, rule.line);
        let run_start = kept.len();
        for (limit, FrameRule { topic, .. }) in standard.policy.rules().iter().zip(&standard.rules)
        {
            let (Some(topic), Some(part)) = (topic, narrowed(&rule, limit)) else { continue };
            if !is_covered(&part, kept.iter().map(|(_, earlier)| earlier)) {
                let level = rule.level.min(limit.level);
                kept.push((format!("{origin}, for {topic}"), PolicyRule { level, ..part }));
            }
        }
        // The end of the run needs only one rule, as far as it has one level.
        let Some(level) = kept[run_start..].last().map(|(_, last)| last.level) else { continue };
        let differing = kept[run_start..].iter().rposition(|(_, part)| part.level != level);
        kept.truncate(differing.map_or(run_start, |last| run_start + last + 1));
        let comment = if differing.is_some() { format!("{origin}, for the rest") } else { origin };
        kept.push((comment, PolicyRule { level, ..rule.clone() }));
        for (comment, part) in &mut kept[run_start..] {
            if part.level < rule.level {
                *comment += &format!(", lowered from {}", rule.level);
            }
        }
    }

    let recording = || kept.iter().map(|(_, rule)| rule).filter(|rule| rule.level > Level::None);
    let mut shared = Vec::from(Stage::ALL);
    shared.retain(|stage| recording().all(|rule| rule.omit_stages.contains(stage)));
    let header = format!(
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: {}\nomitManagedFields: true\nrules:\n",
        stage_list(shared.iter())
    );
    let rules = kept.iter().map(|(comment, rule)| FrameRule {
        comment: format!("{comment}."),
        topic: None,
        text: rule_text(rule, &shared),
    });
    // The learned rules come first. They match nothing that the standard frame protects.
    Frame::new(header, rules.collect(), 0).context("cannot rewrite the base policy")
}

/// The stages to omit for a rule: those that the base omits, and RequestReceived if a later stage
/// repeats what it says.
fn omitted_stages(base: &Policy, rule: usize) -> Vec<Stage> {
    let effect = base.effect(rule);
    let is_repeated =
        |stage| stage == Stage::RequestReceived && effect.records(Stage::ResponseComplete);
    Stage::ALL.into_iter().filter(|&stage| !effect.records(stage) || is_repeated(stage)).collect()
}

fn stage_list<'a>(stages: impl Iterator<Item = &'a Stage>) -> String {
    format!("[{}]", Vec::from_iter(stages.map(|stage| stage.name())).join(", "))
}

/// `shared` are the stages that the whole policy omits.
fn rule_text(rule: &PolicyRule, shared: &[Stage]) -> String {
    fn write_list(out: &mut String, indent: &str, key: &str, list: &[LocatedText]) {
        if !list.is_empty() {
            let values = quoted_list(list.iter().map(|text| &text.value));
            *out += &format!("{indent}{key}: {values}\n");
        }
    }
    let mut out = format!("  - level: {}\n", rule.level);
    for (key, list) in [
        ("users", &rule.users),
        ("userGroups", &rule.user_groups),
        ("verbs", &rule.verbs),
        ("namespaces", &rule.namespaces),
        ("nonResourceURLs", &rule.non_resource_urls),
    ] {
        write_list(&mut out, "    ", key, list);
    }
    if !rule.resources.is_empty() {
        out += "    resources:\n";
    }
    for entry in &rule.resources {
        out += &format!("      - group: {}\n", quoted(&entry.group.value));
        write_list(&mut out, "        ", "resources", &entry.resources);
        write_list(&mut out, "        ", "resourceNames", &entry.resource_names);
    }
    let mut own = rule.omit_stages.iter().filter(|stage| !shared.contains(stage)).peekable();
    if rule.level > Level::None && own.peek().is_some() {
        out += &format!("    omitStages: {}\n", stage_list(own));
    }
    out
}

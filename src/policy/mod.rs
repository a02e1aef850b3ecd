//! Audit policies, applied as kube-apiserver would.
//!
//! ```text
//! text -read-> PolicyDefinition (rules and lines) -> RuleIndex (finds the rule) -> lower (edits)
//! ```

mod builtin;
mod definition;
mod error;
mod index;
mod lower;
mod managed_fields;
mod read;
mod request;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub(crate) use builtin::builtin_text;
pub(crate) use definition::{GroupResources, LocatedText, PolicyDefinition, PolicyRule, RuleKey};
pub use error::PolicyError;
use index::RuleIndex;
pub(crate) use lower::is_body_annotation;
pub(crate) use read::{
    YamlData, YamlNode, is_dns_label, is_dns_subdomain, yaml_documents, yaml_tree,
};
pub(crate) use request::{PolicyRequest, RequestSubject, RequestedResource, User};

use crate::diagnostic::Diagnostic;
use crate::event::{Event, Level, Stage};
use crate::json::Edits;

/// An `audit.k8s.io/v1` Policy: which requests are recorded, and in how much detail.
#[derive(Debug, Clone)]
pub struct Policy {
    definition: PolicyDefinition,
    index: RuleIndex,
    /// The effect of each rule, in the order of the rules.
    effects: Vec<RuleEffect>,
    warnings: Vec<Diagnostic>,
}

/// What a rule does to a request that it matches, with the policy-wide settings folded in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RuleEffect {
    pub level: Level,
    omitted: [bool; Stage::ALL.len()],
    pub omit_managed_fields: bool,
}

impl RuleEffect {
    fn new(policy: &PolicyDefinition, rule: &PolicyRule) -> Self {
        let omits =
            |stage| policy.omit_stages.contains(&stage) || rule.omit_stages.contains(&stage);
        Self {
            level: rule.level,
            omitted: Stage::ALL.map(omits),
            omit_managed_fields: rule.omit_managed_fields.unwrap_or(policy.omit_managed_fields),
        }
    }

    pub fn records(&self, stage: Stage) -> bool {
        self.level > Level::None && !self.omitted[stage as usize]
    }

    /// Adds the edits that `event` needs, or returns `false` if it is not recorded at all.
    #[inline]
    pub fn plan_edits(&self, event: &Event, edits: &mut Edits) -> bool {
        let recorded = self.level > Level::None
            && !(self.omitted.contains(&true)
                && event.stage().is_some_and(|stage| self.omitted[stage as usize]));
        if recorded {
            lower::plan_edits(event, self.level, edits);
            if self.omit_managed_fields {
                managed_fields::plan_edits(event, self.level, edits);
            }
        }
        recorded
    }
}

impl Policy {
    /// Reads a policy in YAML or JSON, bare or inside a ConfigMap.
    ///
    /// # Errors
    ///
    /// If kube-apiserver would refuse the policy. Like the server, this ignores unknown keys;
    /// [`Self::warnings`] lists them.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, PolicyError> {
        let (definition, warnings) = read::definition(text.as_ref())?;
        let effects =
            definition.rules.iter().map(|rule| RuleEffect::new(&definition, rule)).collect();
        Ok(Self { index: RuleIndex::new(&definition.rules), effects, definition, warnings })
    }

    /// The built-in policy `default`, `security`, `metadata` or `everything`.
    pub fn builtin(name: &str) -> Option<Self> {
        Self::parse(builtin_text(name).ok()?).ok()
    }

    /// What was ignored or adapted in reading the policy, each with its line.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| warning.located())
    }

    /// What kube-apiserver would have logged for `event` under this policy, as far as the event
    /// recorded it: `None` if nothing, and the event's own bytes if nothing changes.
    pub fn apply<'a>(&self, event: &Event<'a>) -> Option<Cow<'a, [u8]>> {
        let mut edits = Edits::default();
        self.plan_edits(event, &mut edits)?;
        if edits.is_empty() {
            return Some(Cow::Borrowed(event.as_bytes()));
        }
        let mut edited = Vec::new();
        edits.apply(event.as_bytes(), &mut edited);
        Some(Cow::Owned(edited))
    }

    /// Adds the edits that turn `event` into what the server would have logged, and returns the
    /// level of the matching rule. `None`, with no edits, if it would not have been logged.
    pub(crate) fn plan_edits(&self, event: &Event, edits: &mut Edits) -> Option<Level> {
        // Most policies omit RequestReceived, which is half of all events: those need no rule.
        let omitted = &self.definition.omit_stages;
        if !omitted.is_empty() && event.stage().is_some_and(|stage| omitted.contains(&stage)) {
            return None;
        }
        let effect = self.effect(self.rule_for(event)?);
        effect.plan_edits(event, edits).then_some(effect.level)
    }

    /// The position of the first rule that matches.
    #[inline]
    pub(crate) fn rule_for(&self, event: &Event) -> Option<usize> {
        self.index.first_match(event)
    }

    pub(crate) fn effect(&self, rule: usize) -> &RuleEffect {
        &self.effects[rule]
    }

    pub(crate) fn rules(&self) -> &[PolicyRule] {
        &self.definition.rules
    }

    pub(crate) fn diagnostics(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Whether a rule asks for groups, which some forms of input do not record.
    pub(crate) fn uses_user_groups(&self) -> bool {
        self.rules().iter().any(|rule| !rule.user_groups.is_empty())
    }

    /// A hash of what the rules say, whatever the comments, layout and order within lists. It is
    /// stored in datasets, so what goes into it must never change.
    #[cfg(feature = "program")]
    pub(crate) fn fingerprint(&self) -> String {
        fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> std::collections::BTreeSet<T> {
            items.collect()
        }
        let texts = |list: &[LocatedText]| sorted(list.iter().map(|text| text.value.clone()));
        let meaning = self.rules().iter().zip(&self.effects).map(|(rule, effect)| {
            let stages = Stage::ALL.into_iter().filter(|&stage| effect.records(stage));
            let resources = rule.resources.iter().map(|entry| {
                (&entry.group.value, texts(&entry.resources), texts(&entry.resource_names))
            });
            let lists = [&rule.users, &rule.user_groups, &rule.verbs, &rule.namespaces];
            serde_json::json!([
                effect.level.name(),
                sorted(stages.map(Stage::name)),
                effect.omit_managed_fields && effect.level >= Level::Request,
                lists.map(|list| texts(list)),
                sorted(resources),
                texts(&rule.non_resource_urls),
            ])
        });
        let canonical = serde_json::Value::from_iter(meaning).to_string();
        blake3::hash(canonical.as_bytes()).to_hex()[..32].to_owned()
    }
}

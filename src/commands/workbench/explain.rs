//! Which rule a request meets, and why it passes those before.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::event::{Event, EventKey, Level, Stage};
use crate::pipeline::{DeferredWork, Encoder, Kept, Position, Sink};
use crate::policy::{Policy, PolicyRequest, PolicyRule, RequestSubject, RuleKey};
use crate::query::survey::text;
use crate::sys::stdout::write_stdout;
use crate::untrusted::printable;

#[derive(Serialize)]
pub struct Explanation {
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<&'static str>,
    request: String,
    passed: Vec<PassedRule>,
    /// The number of the matching rule, counted from 1.
    rule: Option<usize>,
    line: Option<usize>,
    level: &'static str,
    omitted_stages: Vec<&'static str>,
    omit_managed_fields: bool,
    recorded: bool,
}

/// A rule that did not match.
#[derive(Serialize)]
struct PassedRule {
    rule: usize,
    line: usize,
    reason: String,
}

impl Explanation {
    pub fn of_request(policy: &Policy, request: &PolicyRequest) -> Self {
        let rules = policy.rules();
        let passed = Vec::from_iter(rules.iter().zip(1..).map_while(|(rule, number)| {
            let reason = reason(rule, rule.obstacle(request)?, request);
            Some(PassedRule { rule: number, line: rule.line, reason })
        }));
        let matched = rules.get(passed.len());
        let effect = matched.map(|_| policy.effect(passed.len())).filter(|e| e.level > Level::None);
        let records = |stage| effect.is_some_and(|effect| effect.records(stage));
        let omitted = Stage::ALL.into_iter().filter(|&stage| effect.is_some() && !records(stage));
        Self {
            audit_id: None,
            stage: None,
            request: request.to_string(),
            rule: matched.map(|_| passed.len() + 1),
            line: matched.map(|rule| rule.line),
            level: effect.map_or(Level::None, |effect| effect.level).name(),
            omitted_stages: omitted.map(Stage::name).collect(),
            omit_managed_fields: effect
                .is_some_and(|e| e.omit_managed_fields && e.level >= Level::Request),
            recorded: match request.user {
                Some(_) => Stage::ALL.into_iter().any(records),
                None => records(Stage::ResponseStarted),
            },
            passed,
        }
    }

    fn of_event(policy: &Policy, event: &Event) -> Self {
        Self {
            audit_id: Some(text(event.get(EventKey::AuditId)).into_owned()),
            stage: event.stage().map(Stage::name),
            recorded: policy.apply(event).is_some(),
            ..Self::of_request(policy, &PolicyRequest::of(event))
        }
    }

    /// A paragraph of text, or one line of JSON.
    pub fn render(&self, as_json: bool) -> String {
        let json = || serde_json::to_string(self).expect("an explanation is plain data");
        (if as_json { json() } else { self.to_string() }) + "\n"
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = &self.audit_id {
            writeln!(f, "event {} at {}", printable(id), self.stage.unwrap_or("an unknown stage"))?;
        }
        writeln!(f, "{}", printable(&self.request))?;
        for PassedRule { rule, line, reason } in &self.passed {
            writeln!(f, "  rule {rule} (line {line}): {}", printable(reason))?;
        }
        match self.rule.zip(self.line) {
            Some((rule, line)) => writeln!(f, "  rule {rule} (line {line}) matches")?,
            None => writeln!(f, "  no rule matches")?,
        }
        let result = if self.recorded { "recorded" } else { "not recorded" };
        write!(f, "  result: {result}, level {}", self.level)?;
        if !self.omitted_stages.is_empty() {
            write!(f, ", omitting {}", self.omitted_stages.join(" and "))?;
        }
        writeln!(f, "{}", if self.omit_managed_fields { ", without managedFields" } else { "" })
    }
}

fn reason(rule: &PolicyRule, selector: RuleKey, request: &PolicyRequest) -> String {
    match (selector, &request.user, &request.subject) {
        (RuleKey::Users | RuleKey::UserGroups, None, _) => {
            "it names users or userGroups, and a failed login has neither".into()
        }
        (RuleKey::Users, Some(user), _) => format!("users does not list {:?}", user.name),
        (RuleKey::UserGroups, ..) => "userGroups lists none of the user's groups".into(),
        (RuleKey::Verbs, ..) => format!("verbs does not list {:?}", request.verb),
        (RuleKey::NonResourceUrls, _, RequestSubject::Path(path)) => {
            format!("nonResourceURLs does not cover {path:?}")
        }
        (RuleKey::NonResourceUrls, ..) => "nonResourceURLs never matches a resource request".into(),
        (_, _, RequestSubject::Path(_)) => {
            let key = if rule.resources.is_empty() { "namespaces" } else { "resources" };
            format!("a rule with {key} never matches a non-resource request")
        }
        (RuleKey::Namespaces, _, RequestSubject::Resource(asked)) => match asked.namespace.as_str()
        {
            "" => "namespaces does not list \"\", and the URL names no namespace".into(),
            namespace => format!("namespaces does not list {namespace:?}"),
        },
        (RuleKey::Resources, _, RequestSubject::Resource(asked)) => {
            format!("resources does not cover {}", asked.kind())
        }
        (RuleKey::ResourceNames, _, RequestSubject::Resource(asked)) => match asked.name.as_str() {
            "" => "it has resourceNames, and the URL names no object".into(),
            name => format!("resourceNames does not list {name:?}"),
        },
    }
}

/// Writes an explanation of each event to stdout.
pub struct Explainer<'a> {
    policy: &'a Policy,
    as_json: bool,
    text: String,
}

impl<'a> Explainer<'a> {
    pub fn new(policy: &'a Policy, as_json: bool) -> Self {
        Self { policy, as_json, text: String::new() }
    }
}

impl Encoder for Explainer<'_> {
    type Batch = String;

    fn push(&mut self, event: &Kept) {
        self.text += &Explanation::of_event(self.policy, &event.event()).render(self.as_json);
    }

    fn take(&mut self) -> (String, usize) {
        let bytes = self.text.capacity();
        (std::mem::take(&mut self.text), bytes)
    }
}

impl Sink for Explainer<'_> {
    type Encoder = Self;

    const JUDGES_EVENTS: bool = true;

    const STREAMS_TO_STDOUT: bool = true;

    fn encoder(&self) -> Self {
        Self::new(self.policy, self.as_json)
    }

    fn write(&mut self, text: String, _: Option<Position>) -> Result<Option<DeferredWork>> {
        write_stdout(text.as_bytes()).map(|()| None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

//! What follows from the order of the rules: which are never reached, and what becomes of
//! credentials and of the requests that an investigation needs.

use std::collections::{BTreeMap, BTreeSet};

use super::witness::{SensitiveAccess, Witnesses};
use crate::commands::workbench::{READ_VERBS, WRITE_VERBS};
use crate::diagnostic::{Diagnostic, DiagnosticCode};
use crate::event::resources::Sensitivity::{self, *};
use crate::event::{Level, Stage, resources};
use crate::policy::{Policy, PolicyRequest};

/// The most requests that are tried for one rule. Past that nothing is proved, so nothing is
/// reported.
const MAX_TRIED: usize = 20_000;

const STREAM_VERBS: [&str; 2] = ["create", "get"];

/// Some verbs on the resources that are sensitive in one way.
type SensitiveUse = (Sensitivity, &'static [&'static str]);

/// Each credential, with the requests that carry it and the level from which it is logged.
const CREDENTIALS: [(&str, &[(SensitiveUse, Level)]); 3] = [
    (
        "Secret values",
        &[
            ((Secret, &["create", "update", "patch"]), Level::Request),
            ((Secret, &["get", "list", "deletecollection"]), Level::RequestResponse),
        ],
    ),
    (
        "the tokens issued through serviceaccounts/token",
        &[((TokenRequest, &["create"]), Level::RequestResponse)],
    ),
    ("the bearer tokens in TokenReviews", &[((TokenReview, &["create"]), Level::Request)]),
];

/// What a policy should record, and what to add if it does not.
const ESSENTIALS: [(&str, &str, SensitiveUse); 3] = [
    ("exec into a pod", "pods/exec, for the verbs get and create", (PodStream, &STREAM_VERBS)),
    ("reads of Secrets", "secrets", (Secret, &READ_VERBS)),
    ("changes to RBAC", "the group rbac.authorization.k8s.io", (Rbac, &WRITE_VERBS)),
];

fn accesses((sensitivity, verbs): SensitiveUse) -> impl Iterator<Item = SensitiveAccess> {
    sensitivity.resources().map(move |[group, resource, subresource]| {
        let is_namespaced = resources::find(resource).is_some_and(|known| known.namespaced);
        SensitiveAccess { verbs, group, resource, subresource, is_namespaced }
    })
}

pub fn check(policy: &Policy) -> Vec<Diagnostic> {
    let search = RuleOrderSearch { policy, witnesses: Witnesses::new(policy) };
    let mut found = Vec::new();
    for rule in 0..policy.rules().len() {
        found.extend(search.shadowed(rule));
        found.extend(CREDENTIALS.iter().filter_map(|(what, ways)| search.leak(rule, what, ways)));
    }
    found.extend(ESSENTIALS.iter().filter_map(|(what, add, ways)| search.gap(what, add, *ways)));
    found.extend(search.half_recorded_streams());
    found
}

/// Searches for the requests that reach each rule. Its methods take a rule by its position.
struct RuleOrderSearch<'a> {
    policy: &'a Policy,
    witnesses: Witnesses,
}

impl RuleOrderSearch<'_> {
    fn line(&self, rule: usize) -> usize {
        self.policy.rules()[rule].line
    }

    fn caught_before(&self, rule: usize, request: &PolicyRequest) -> Option<usize> {
        self.policy.rules()[..rule].iter().position(|earlier| earlier.matches(request))
    }

    fn requests<'a>(
        &'a self,
        rule: usize,
        access: &'a SensitiveAccess,
    ) -> impl Iterator<Item = PolicyRequest> {
        self.witnesses.of_access(&self.policy.rules()[rule], access)
    }

    fn shadowed(&self, rule: usize) -> Option<Diagnostic> {
        let own = &self.policy.rules()[rule];
        let mut lines = BTreeSet::new();
        for (tried, request) in self.witnesses.of_rule(own).enumerate() {
            let earlier = self.caught_before(rule, &request).filter(|_| tried < MAX_TRIED)?;
            lines.insert(self.line(earlier));
        }
        let first = *lines.first()?;
        let culprits = match lines.len() {
            1 => format!("the rule on line {first} takes"),
            _ => {
                let lines = Vec::from_iter(lines.iter().map(usize::to_string));
                format!("the rules on lines {} take", lines.join(", "))
            }
        };
        let cause = format!("this rule is never reached: {culprits} all that it matches");
        let fix = format!("move it above line {first}, or remove it");
        Some(Diagnostic::warning(DiagnosticCode::ShadowedRule, own.line, cause, fix))
    }

    /// Warns if some request that carries the credential `what` reaches `rule` and has it logged.
    fn leak(&self, rule: usize, what: &str, ways: &[(SensitiveUse, Level)]) -> Option<Diagnostic> {
        let effect = self.policy.effect(rule);
        let logs = |from: Level| effect.level >= from && effect.records(Stage::ResponseComplete);
        let open = ways.iter().filter(|(_, from)| logs(*from)).flat_map(|(way, _)| accesses(*way));
        let open = Vec::from_iter(open);
        let mut requests = open.iter().flat_map(|it| self.requests(rule, it).take(MAX_TRIED));
        let example = requests.find(|request| self.caught_before(rule, request).is_none())?;
        let cause = format!("level {} writes {what} into the log, as for: {example}", effect.level);
        let fix = "put a rule with level: Metadata for that resource above this one";
        Some(Diagnostic::warning(DiagnosticCode::CredentialsLogged, self.line(rule), cause, fix))
    }

    fn records_stream(&self, rule: usize) -> bool {
        let stages = [Stage::RequestReceived, Stage::ResponseStarted, Stage::ResponseComplete];
        stages.into_iter().any(|stage| self.policy.effect(rule).records(stage))
    }

    /// Streams that are recorded under one of their two verbs only, so that a client can pick the
    /// other. There is one finding for each rule that is to blame.
    fn half_recorded_streams(&self) -> Vec<Diagnostic> {
        let rules = self.policy.rules();
        let mut found = BTreeMap::new();
        // SPDY asks for a stream with `create`, and WebSocket with `get`.
        for spdy in accesses((PodStream, &["create"])) {
            let websocket = SensitiveAccess { verbs: &["get"], ..spdy };
            for (access, other_verb) in [(&spdy, "get"), (&websocket, "create")] {
                for rule in (0..rules.len()).filter(|&rule| self.records_stream(rule)) {
                    let requests = self.requests(rule, access).take(MAX_TRIED);
                    let reaching = requests.filter(|each| self.caught_before(rule, each).is_none());
                    let mut twins =
                        reaching.map(|each| PolicyRequest { verb: other_verb.into(), ..each });
                    let missed =
                        twins.find_map(|twin| match self.caught_before(rules.len(), &twin) {
                            Some(other) if self.records_stream(other) => None,
                            dropper => Some((twin, dropper)),
                        });
                    if let Some((twin, dropper)) = missed {
                        // A later rule drops only what this one has failed to take.
                        let culprit = dropper.map_or(rule, |dropper| dropper.min(rule));
                        let finding = || half_recorded(self.line(culprit), &twin, access.verbs[0]);
                        found.entry(culprit).or_insert_with(finding);
                    }
                }
            }
        }
        found.into_values().collect()
    }

    /// Warns if no rule records any request of the `wanted` kind.
    fn gap(&self, what: &str, add: &str, wanted: SensitiveUse) -> Option<Diagnostic> {
        // A record of the other streams into a pod does not make up for a lack of exec.
        let is_other_stream =
            |it: &SensitiveAccess| wanted.0 == PodStream && it.subresource != "exec";
        let ways = Vec::from_iter(accesses(wanted).filter(|access| !is_other_stream(access)));
        let rules = 0..self.policy.rules().len();
        let mut last_to_drop = None;
        for (rule, access) in rules.flat_map(|rule| ways.iter().map(move |access| (rule, access))) {
            let mut requests = self.requests(rule, access).enumerate();
            let reaches = |request| self.caught_before(rule, &request).is_none();
            if requests.any(|(tried, request)| tried == MAX_TRIED || reaches(request)) {
                let is_long_running = access.subresource == "exec";
                let records = |stage| self.policy.effect(rule).records(stage);
                if records(Stage::RequestReceived)
                    || records(Stage::ResponseComplete)
                    || (is_long_running && records(Stage::ResponseStarted))
                {
                    return None;
                }
                last_to_drop = Some(rule);
            }
        }
        let line = self.line(last_to_drop.unwrap_or(self.policy.rules().len() - 1));
        let place = if last_to_drop.is_some() { " above this one, which drops them" } else { "" };
        let fix = format!("add a rule with level: Metadata for {add}{place}");
        let cause = format!("no rule records {what}");
        Some(Diagnostic::warning(DiagnosticCode::NotRecorded, line, cause, fix))
    }
}

fn half_recorded(line: usize, missed: &PolicyRequest, recorded_verb: &str) -> Diagnostic {
    let who = match recorded_verb {
        "create" => "kubectl 1.30 and later use get",
        _ => "older clients use create",
    };
    let cause = format!(
        "a stream into a pod is recorded only for the verb {recorded_verb}, but {who}, \
         and nothing records: {missed}"
    );
    let fix =
        "record pods/exec, pods/attach and pods/portforward for both get and create, here or above";
    Diagnostic::warning(DiagnosticCode::NotRecorded, line, cause, fix)
}

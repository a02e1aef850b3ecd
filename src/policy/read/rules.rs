//! The fields of a Policy, and the server's validation of them.

use super::fields::{MapShape, PolicyReader};
use super::tree::{YamlData, YamlNode};
use crate::diagnostic::{Diagnostic, DiagnosticCode, closest};
use crate::event::{API_VERSION, Level, Stage};
use crate::policy::{GroupResources, LocatedText, PolicyDefinition, PolicyRule};

const POLICY: MapShape = MapShape {
    name: "a policy",
    keys: &["apiVersion", "rules", "kind", "metadata", "omitStages", "omitManagedFields"],
    advice: &[
        (RULE.keys, "it belongs in a rule: indent it"),
        (&["spec"], "a policy has its rules at the top level"),
    ],
};

const RULE: MapShape = MapShape {
    name: "a rule",
    keys: &[
        "level",
        "users",
        "userGroups",
        "verbs",
        "resources",
        "namespaces",
        "nonResourceURLs",
        "omitStages",
        "omitManagedFields",
    ],
    advice: &[
        (&["groups"], "did you mean \"userGroups\"?"),
        (
            &["group", "apiGroups", "apiGroup"],
            "an API group goes in an entry of resources, as group",
        ),
        (&["resourceNames"], "it belongs in an entry of resources: indent it"),
    ],
};

const ENTRY: MapShape = MapShape {
    name: "an entry of resources",
    keys: &["group", "resources", "resourceNames"],
    advice: &[
        (&["apiGroups", "apiGroup"], "did you mean \"group\"?"),
        (&["names", "name"], "did you mean \"resourceNames\"?"),
        (RULE.keys, "it belongs to the rule: indent it as far as level"),
    ],
};

/// A rule whose level and stages have not been checked yet.
struct UncheckedRule {
    rule: PolicyRule,
    level: LocatedText,
    omit_stages: Vec<LocatedText>,
}

impl Default for UncheckedRule {
    fn default() -> Self {
        let rule = PolicyRule {
            line: 1,
            level: Level::None,
            users: Vec::new(),
            user_groups: Vec::new(),
            verbs: Vec::new(),
            namespaces: Vec::new(),
            resources: Vec::new(),
            non_resource_urls: Vec::new(),
            omit_stages: Vec::new(),
            omit_managed_fields: None,
        };
        Self { rule, level: LocatedText::default(), omit_stages: Vec::new() }
    }
}

impl PolicyReader<'_> {
    pub fn policy(&mut self, root: &YamlNode) -> PolicyDefinition {
        let mut policy = PolicyDefinition::default();
        if !self.is_policy(root) {
            return policy;
        }
        let (mut drafts, mut stages) = (Vec::new(), Vec::new());
        for (key, value) in self.entries(root, &POLICY) {
            match key {
                "rules" => self.list(value, key, &mut drafts, Self::rule),
                "metadata" => self.metadata(value),
                "omitStages" => self.texts(value, key, &mut stages),
                "omitManagedFields" => {
                    let flag = self.flag(value, key);
                    policy.omit_managed_fields = flag.unwrap_or(policy.omit_managed_fields);
                }
                _ => self.text(value, key, &mut LocatedText::default()),
            }
        }
        let rules_line = root.get("rules").map_or(root.line, |rules| rules.line);
        if drafts.is_empty() && !self.mistyped.contains(&rules_line) {
            self.invalid(rules_line, "the policy has no rules", "add at least one under rules");
        }
        policy.omit_stages = self.stages(&stages);
        policy.rules = drafts.into_iter().map(|draft| self.validated(draft)).collect();
        policy
    }

    /// Checks `kind` and `apiVersion`. Returns whether it is worth reading on.
    fn is_policy(&mut self, root: &YamlNode) -> bool {
        let line_of = |key| root.get(key).map_or(root.line, |node| node.line);
        let header =
            format!("a policy starts with \"apiVersion: {API_VERSION}\" and \"kind: Policy\"");
        match (&root.data, root.text_of("kind")) {
            (YamlData::Map(_), None | Some("" | "Policy")) => {}
            (YamlData::Map(_), Some(kind)) => {
                self.invalid(line_of("kind"), format!("kind is {kind:?}, not \"Policy\""), header);
                return false;
            }
            (YamlData::String { text, .. }, _) if text.starts_with("//") => {
                self.invalid(root.line, "neither YAML nor JSON has // comments", "remove it");
                return false;
            }
            (YamlData::Null, _) => {
                self.invalid(root.line, "the file, or its first YAML document, is empty", header);
                return false;
            }
            _ => {
                self.wrong_type(root, "a policy", "a map", &header);
                return false;
            }
        }
        let (line, fix) = (line_of("apiVersion"), format!("write \"apiVersion: {API_VERSION}\""));
        match root.text_of("apiVersion") {
            Some(API_VERSION) => {}
            Some(old @ ("audit.k8s.io/v1beta1" | "audit.k8s.io/v1alpha1")) => {
                let cause = format!("Kubernetes refuses {old} since 1.24");
                let note = Diagnostic::note(DiagnosticCode::OldVersion, line, cause, fix);
                self.diagnostics.push(note);
            }
            Some(other) => self.invalid(line, format!("unknown apiVersion {other:?}"), fix),
            None => self.invalid(line, "apiVersion is missing", fix),
        }
        true
    }

    fn rule(&mut self, node: &YamlNode, draft: &mut UncheckedRule) {
        let rule = &mut draft.rule;
        (rule.line, draft.level.line) = (node.line, node.line);
        for (key, value) in self.entries(node, &RULE) {
            match key {
                "level" => self.text(value, key, &mut draft.level),
                "users" => self.texts(value, key, &mut rule.users),
                "userGroups" => self.texts(value, key, &mut rule.user_groups),
                "verbs" => self.texts(value, key, &mut rule.verbs),
                "resources" => self.list(value, key, &mut rule.resources, Self::group_resources),
                "namespaces" => self.texts(value, key, &mut rule.namespaces),
                "nonResourceURLs" => self.texts(value, key, &mut rule.non_resource_urls),
                "omitStages" => self.texts(value, key, &mut draft.omit_stages),
                _ => rule.omit_managed_fields = self.flag(value, key),
            }
        }
    }

    fn group_resources(&mut self, node: &YamlNode, entry: &mut GroupResources) {
        entry.group.line = node.line;
        for (key, value) in self.entries(node, &ENTRY) {
            match key {
                "group" => self.text(value, key, &mut entry.group),
                "resources" => self.texts(value, key, &mut entry.resources),
                _ => self.texts(value, key, &mut entry.resource_names),
            }
        }
    }

    fn validated(&mut self, draft: UncheckedRule) -> PolicyRule {
        let UncheckedRule { mut rule, level, omit_stages } = draft;
        match Level::from_name(&level.value) {
            Some(known) => rule.level = known,
            None => self.not_one_of(&level, "level", Level::ALL.map(Level::name)),
        }
        rule.omit_stages = self.stages(&omit_stages);
        rule.non_resource_urls.iter().for_each(|url| self.validate_url(url));
        if let Some(url) = rule.non_resource_urls.first().filter(|_| rule.is_for_resources()) {
            let cause = "a rule cannot have nonResourceURLs together with resources or namespaces";
            self.invalid(url.line, cause, "split it into two rules");
        }
        rule.resources.iter().for_each(|entry| self.validate_entry(entry));
        rule
    }

    fn stages(&mut self, names: &[LocatedText]) -> Vec<Stage> {
        for unknown in names.iter().filter(|name| Stage::from_name(&name.value).is_none()) {
            self.not_one_of(unknown, "stage", Stage::ALL.map(Stage::name));
        }
        names.iter().filter_map(|name| Stage::from_name(&name.value)).collect()
    }

    fn not_one_of(&mut self, given: &LocatedText, what: &str, known: [&str; 4]) {
        let LocatedText { value, line } = given;
        let fix = match closest(value, &known) {
            Some(likely) => format!("did you mean {likely:?}?"),
            None => format!("use one of {}", known.join(", ")),
        };
        if !value.is_empty() {
            self.invalid(*line, format!("unknown {what} {value:?}"), fix);
        } else if !self.mistyped.contains(line) {
            self.invalid(*line, format!("the {what} is missing"), fix);
        }
    }

    fn validate_url(&mut self, LocatedText { value: url, line }: &LocatedText) {
        if url == "*" || (url.is_empty() && self.mistyped.contains(line)) {
            return;
        }
        if !url.starts_with('/') {
            let cause = format!("the non-resource URL {url:?} does not start with /");
            self.invalid(*line, cause, "give a path such as \"/healthz\"");
        }
        if url.strip_suffix('*').unwrap_or(url).contains('*') {
            let cause = format!("the non-resource URL {url:?} has a * before its end");
            self.invalid(*line, cause, "only the last character can be a wildcard");
        }
    }

    fn validate_entry(&mut self, entry: &GroupResources) {
        let LocatedText { value: group, line } = &entry.group;
        if !matches!(group.as_str(), "" | "*") && !is_dns_subdomain(group) {
            let fix = match group.split_once('/') {
                Some((bare, _)) => format!("leave the version out: {bare:?}"),
                None => "use a lower-case DNS name, \"\" for the core group, or \"*\" alone".into(),
            };
            self.invalid(*line, format!("{group:?} is no API group"), fix);
        }
        if let Some(name) = entry.resource_names.first().filter(|_| entry.resources.is_empty()) {
            let fix = "list the resources in the same entry";
            self.invalid(name.line, "resourceNames needs at least one resource", fix);
        }
    }
}

/// Whether a namespace can have this name.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_label_of_any_length(name)
}

/// Kubernetes limits the length of the whole name, but not that of its labels.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label_of_any_length)
}

fn is_label_of_any_length(label: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !label.is_empty() && label.bytes().all(is_allowed) && label.trim_matches('-') == label
}

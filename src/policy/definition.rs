//! A policy as it is written, and the plain statement of when a rule matches.
//!
//! [`super::index`] gives the same answers faster; this one can also say why.

use super::{PolicyRequest, RequestSubject, RequestedResource};
use crate::event::{Level, Stage};

#[derive(Debug, Clone, Default)]
pub struct PolicyDefinition {
    pub rules: Vec<PolicyRule>,
    pub omit_stages: Vec<Stage>,
    pub omit_managed_fields: bool,
}

/// A string of the policy, and the line it is on.
#[derive(Debug, Clone, Default)]
pub struct LocatedText {
    pub value: String,
    pub line: usize,
}

/// One rule of a policy. An empty list matches every request.
#[derive(Debug, Clone)]
pub struct PolicyRule {
    pub line: usize,
    pub level: Level,
    pub users: Vec<LocatedText>,
    pub user_groups: Vec<LocatedText>,
    pub verbs: Vec<LocatedText>,
    pub namespaces: Vec<LocatedText>,
    pub resources: Vec<GroupResources>,
    pub non_resource_urls: Vec<LocatedText>,
    pub omit_stages: Vec<Stage>,
    pub omit_managed_fields: Option<bool>,
}

#[derive(Debug, Clone, Default)]
pub struct GroupResources {
    pub group: LocatedText,
    pub resources: Vec<LocatedText>,
    pub resource_names: Vec<LocatedText>,
}

/// A key of a rule that can keep it from matching.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleKey {
    Users,
    UserGroups,
    Verbs,
    Namespaces,
    Resources,
    ResourceNames,
    NonResourceUrls,
}

fn allows(list: &[LocatedText], value: &str) -> bool {
    list.is_empty() || list.iter().any(|text| text.value == value)
}

impl PolicyRule {
    /// Whether the rule can match only requests for resources.
    pub fn is_for_resources(&self) -> bool {
        !self.resources.is_empty() || !self.namespaces.is_empty()
    }

    pub fn matches(&self, request: &PolicyRequest) -> bool {
        self.obstacle(request).is_none()
    }

    /// The first key of the rule that `request` fails, or `None` if the rule matches.
    pub fn obstacle(&self, request: &PolicyRequest) -> Option<RuleKey> {
        let user = request.user.as_ref();
        let named = user.is_some_and(|user| allows(&self.users, &user.name));
        let in_group =
            |group: &LocatedText| user.is_some_and(|user| user.groups.contains(&group.value));
        if !self.users.is_empty() && !named {
            Some(RuleKey::Users)
        } else if !self.user_groups.is_empty() && !self.user_groups.iter().any(in_group) {
            Some(RuleKey::UserGroups)
        } else if !allows(&self.verbs, &request.verb) {
            Some(RuleKey::Verbs)
        } else {
            match &request.subject {
                RequestSubject::Resource(resource) => self.failed_resource_key(resource),
                RequestSubject::Path(path) => self.failed_path_key(path),
            }
        }
    }

    fn failed_resource_key(&self, resource: &RequestedResource) -> Option<RuleKey> {
        let mut covering = self.resources.iter().filter(|entry| entry.covers(resource)).peekable();
        if !self.non_resource_urls.is_empty() {
            Some(RuleKey::NonResourceUrls)
        } else if !allows(&self.namespaces, &resource.namespace) {
            Some(RuleKey::Namespaces)
        } else if self.resources.is_empty() {
            None
        } else if covering.peek().is_none() {
            Some(RuleKey::Resources)
        } else {
            let named = covering.any(|entry| allows(&entry.resource_names, &resource.name));
            (!named).then_some(RuleKey::ResourceNames)
        }
    }

    fn failed_path_key(&self, path: &str) -> Option<RuleKey> {
        let fits = |url: &LocatedText| match url.value.strip_suffix('*') {
            Some(prefix) => path.starts_with(prefix),
            None => path == url.value,
        };
        if !self.resources.is_empty() {
            Some(RuleKey::Resources)
        } else if !self.namespaces.is_empty() {
            Some(RuleKey::Namespaces)
        } else {
            let urls = &self.non_resource_urls;
            (!urls.is_empty() && !urls.iter().any(fits)).then_some(RuleKey::NonResourceUrls)
        }
    }
}

impl GroupResources {
    /// Whether the group and a pattern match, whatever the name.
    pub fn covers(&self, asked: &RequestedResource) -> bool {
        let RequestedResource { group, resource, subresource, .. } = asked;
        let fits = |pattern: &LocatedText| match pattern.value.split_once('/') {
            None => pattern.value == "*" || (pattern.value == *resource && subresource.is_empty()),
            Some((parent, "*")) if parent == resource => true,
            Some((parent, child)) => {
                !child.is_empty() && child == subresource && (parent == "*" || parent == resource)
            }
        };
        (self.group.value == "*" || self.group.value == *group)
            && (self.resources.is_empty() || self.resources.iter().any(fits))
    }
}

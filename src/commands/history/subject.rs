//! The object whose history is asked for.

use crate::event::resources::{self, BuiltInResource};

#[derive(Debug, Clone)]
pub struct HistorySubject {
    resource: SubjectResource,
    pub name: String,
    /// The namespace is `None` if it is to be found in the log, and empty for a cluster-wide
    /// object.
    pub namespace: Option<String>,
}

#[derive(Debug, Clone)]
enum SubjectResource {
    BuiltIn(BuiltInResource),
    /// A plural, a singular or a Kind, in lower case.
    Custom {
        name: String,
        group: Option<String>,
    },
}

impl HistorySubject {
    /// Takes `RESOURCE/NAME`, as kubectl does.
    pub fn parse(text: &str) -> Result<Self, String> {
        let parts = text.split_once('/');
        let Some((resource, name)) = parts.filter(|(resource, name)| {
            !resource.is_empty() && !name.is_empty() && !name.contains('/')
        }) else {
            return Err("expected RESOURCE/NAME before the inputs, as in deploy/web".to_owned());
        };
        let resource = match resources::find(resource).filter(|it| !it.has_shared_name()) {
            Some(built_in) => SubjectResource::BuiltIn(built_in),
            None => {
                let typed = resource.to_ascii_lowercase();
                let (name, group) = resources::split_group(&typed);
                SubjectResource::Custom { name: name.to_owned(), group: group.map(str::to_owned) }
            }
        };
        let is_cluster_wide =
            matches!(resource, SubjectResource::BuiltIn(known) if !known.namespaced);
        Ok(Self { resource, name: name.to_owned(), namespace: is_cluster_wide.then(String::new) })
    }

    /// What to say when no event names the object.
    pub fn not_found(&self) -> String {
        let mut message = format!("the log has no write to {self}, and no read that returned it");
        if self.namespace.as_ref().is_some_and(|own| !own.is_empty()) {
            message += "; without -n, all namespaces are searched";
        }
        if let SubjectResource::Custom { name, .. } = &self.resource {
            message +=
                &format!("; {name} is no built-in resource, so it must be a plural or a Kind");
        }
        message
    }

    pub(super) fn is_built_in(&self) -> bool {
        matches!(self.resource, SubjectResource::BuiltIn(_))
    }

    /// Whether a request for `plural` in `group` is one for the object's resource.
    #[inline]
    pub(super) fn has_resource(&self, group: &str, plural: &str) -> bool {
        match &self.resource {
            // Events, and some workloads in old clusters, are the same objects in two groups.
            SubjectResource::BuiltIn(own) => {
                plural == own.plural
                    && (group == own.group
                        || resources::all().any(|it| it.group == group && it.kind == own.kind))
            }
            SubjectResource::Custom { name, group: own_group } => {
                (plural == name || is_plural_of(plural, name))
                    && own_group.as_ref().is_none_or(|own| own == group)
            }
        }
    }

    pub(super) fn may_be_in(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }
}

impl std::fmt::Display for HistorySubject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.resource {
            SubjectResource::BuiltIn(known) => write!(f, "{}/{}", known.singular(), self.name)?,
            SubjectResource::Custom { name, .. } => write!(f, "{name}/{}", self.name)?,
        }
        match self.namespace.as_deref() {
            None | Some("") => Ok(()),
            Some(namespace) => write!(f, " in namespace {namespace}"),
        }
    }
}

/// Whether `plural` belongs to `singular`, by the rules that kubectl uses without a server.
pub fn is_plural_of(plural: &str, singular: &str) -> bool {
    matches!(plural.strip_prefix(singular), Some("s" | "es"))
        || singular.strip_suffix('y').is_some_and(|stem| plural.strip_prefix(stem) == Some("ies"))
}

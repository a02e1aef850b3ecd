//! The object, or the objects, whose history is asked for.

use crate::event::resources::{self, BuiltInResource};

#[derive(Debug, Clone)]
pub enum HistoryTarget {
    Object(HistorySubject),
    /// All objects of a resource, or of all resources.
    Many(Option<SubjectResource>),
}

impl HistoryTarget {
    /// Takes `all`, `RESOURCE` or `RESOURCE/NAME`, as kubectl does.
    pub fn parse(text: &str) -> Result<Self, String> {
        // This is the first argument, so it is an input if the user has left it out.
        let is_input = text == "-"
            || [".log", ".json", ".jsonl", ".gz", ".zst", ".parquet"]
                .iter()
                .any(|it| text.ends_with(it))
            || resources::find(text).is_none() && std::path::Path::new(text).exists();
        match Vec::from_iter(text.split('/'))[..] {
            ["all"] => Ok(Self::Many(None)),
            [resource] if !resource.is_empty() && !is_input => {
                Ok(Self::Many(Some(SubjectResource::parse(resource))))
            }
            [resource, name] if !resource.is_empty() && !name.is_empty() => {
                let resource = SubjectResource::parse(resource);
                let namespace = resource.is_cluster_wide().then(String::new);
                Ok(Self::Object(HistorySubject { resource, name: name.to_owned(), namespace }))
            }
            _ => Err("expected all, RESOURCE or RESOURCE/NAME before the inputs, as in deploy/web"
                .into()),
        }
    }
}

#[derive(Debug, Clone)]
pub struct HistorySubject {
    pub(super) resource: SubjectResource,
    pub name: String,
    /// The namespace is `None` if it is to be found in the log, and empty for a cluster-wide
    /// object.
    pub namespace: Option<String>,
}

#[derive(Debug, Clone)]
pub enum SubjectResource {
    BuiltIn(BuiltInResource),
    /// A plural, a singular or a Kind, in lower case.
    Custom {
        name: String,
        group: Option<String>,
    },
}

impl SubjectResource {
    fn parse(text: &str) -> Self {
        match resources::find(text).filter(|it| !it.has_shared_name()) {
            Some(built_in) => Self::BuiltIn(built_in),
            None => {
                let typed = text.to_ascii_lowercase();
                let (name, group) = resources::split_group(&typed);
                Self::Custom { name: name.to_owned(), group: group.map(str::to_owned) }
            }
        }
    }

    pub fn is_cluster_wide(&self) -> bool {
        matches!(self, Self::BuiltIn(known) if !known.namespaced)
    }

    /// A hint for a resource of which the log has nothing, if its name may be the cause.
    pub fn spelling_hint(&self) -> Option<String> {
        let Self::Custom { name, .. } = self else { return None };
        Some(format!("{name} is no built-in resource, so it must be a plural or a Kind"))
    }

    /// Whether a request for `plural` in `group` is one for this resource.
    #[inline]
    pub(super) fn has_resource(&self, group: &str, plural: &str) -> bool {
        match self {
            // Events, and some workloads in old clusters, are the same objects in two groups.
            Self::BuiltIn(own) => {
                plural == own.plural
                    && (group == own.group
                        || resources::all().any(|it| it.group == group && it.kind == own.kind))
            }
            Self::Custom { name, group: own_group } => {
                (plural == name || is_plural_of(plural, name))
                    && own_group.as_ref().is_none_or(|own| own == group)
            }
        }
    }
}

impl HistorySubject {
    /// What to say when no event names the object.
    pub fn not_found(&self) -> String {
        let mut message = format!("the log has no write to {self}, and no read that returned it");
        if self.namespace.as_ref().is_some_and(|own| !own.is_empty()) {
            message += "; without -n, all namespaces are searched";
        }
        message.extend(self.resource.spelling_hint().map(|hint| format!("; {hint}")));
        message
    }

    pub(super) fn is_built_in(&self) -> bool {
        matches!(self.resource, SubjectResource::BuiltIn(_))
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

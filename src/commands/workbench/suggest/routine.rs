//! The only kinds of request that a suggested policy may drop.

use std::borrow::Cow;

use crate::commands::resource::resource_parts;
use crate::commands::workbench::READ_VERBS;
use crate::event::Event;
use crate::policy::{is_dns_label, is_dns_subdomain};
use crate::request::{ANONYMOUS, CallerKind};

pub const READS: &str = "Reads";
pub const BOOKKEEPING: &str = "Heartbeats, Events, status reports and access reviews";
pub const POLLS: &str = "Health checks, metrics and discovery";

const HEALTH_URLS: [&str; 4] = ["/healthz*", "/livez*", "/readyz*", "/version*"];
const OTHER_URLS: [&str; 3] = ["/metrics*", "/api*", "/openapi/*"];

/// A request that a suggested policy may drop. Only requests of one class share a rule.
#[derive(Default)]
pub struct Routine<'a> {
    pub class: &'static str,
    pub group: Cow<'a, str>,
    /// The pattern for a rule's `resources`, or for its `nonResourceURLs` in the class [`POLLS`].
    pub pattern: Cow<'a, str>,
    /// The namespace is empty for a request that is in none, or across all of them.
    pub namespace: String,
}

/// Whether a rule may name this user. Probes are anonymous. A name with a star would read as a
/// wildcard, and U+FFFD may stand for bytes that a policy cannot spell.
pub fn is_machine(name: &str) -> bool {
    (CallerKind::of(name) != CallerKind::Person || name == ANONYMOUS)
        && !name.contains(['*', '\u{fffd}'])
}

impl<'a> Routine<'a> {
    pub fn of(event: &Event<'a>, user: &str, verb: &str) -> Option<Self> {
        let is_anonymous = user == ANONYMOUS;
        if !event.is_resource_request() {
            let path = event.path();
            let mut urls = HEALTH_URLS.iter().chain(OTHER_URLS.iter().filter(|_| !is_anonymous));
            let url = urls.find(|url| path.starts_with(url.trim_end_matches('*').as_bytes()))?;
            let routine = Self { class: POLLS, pattern: Cow::Borrowed(url), ..Self::default() };
            return matches!(verb, "get" | "head").then_some(routine);
        }

        let [group, resource, subresource] = resource_parts(event);
        let namespace = String::from_utf8(event.target().namespace.into_owned()).ok()?;
        // Anyone can ask for the resource `*`, which in a rule would mean all of them.
        if is_anonymous
            || !is_dns_subdomain(&resource)
            || !(group.is_empty() || is_dns_subdomain(&group))
            || !(namespace.is_empty() || is_dns_label(&namespace))
        {
            return None;
        }
        // Other subresources may be a console or hand out a credential.
        let class = match (verb, &*subresource) {
            (_, "" | "status" | "scale") if READ_VERBS.contains(&verb) => READS,
            ("create" | "update" | "patch", own) if is_bookkeeping(&group, &resource, own) => {
                BOOKKEEPING
            }
            _ => return None,
        };
        let pattern = match &*subresource {
            "" => resource,
            _ => format!("{resource}/{subresource}").into(),
        };
        Some(Self { class, group, pattern, namespace })
    }
}

fn is_bookkeeping(group: &str, resource: &str, subresource: &str) -> bool {
    match (group, resource, subresource) {
        // The status of a signing request holds the certificate that is issued.
        ("certificates.k8s.io", ..) => false,
        ("authorization.k8s.io", _, "") => resource.ends_with("accessreviews"),
        ("coordination.k8s.io", "leases", "") | ("" | "events.k8s.io", "events", "") => true,
        _ => subresource == "status",
    }
}

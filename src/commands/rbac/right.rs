//! One question that the server asks of RBAC.

use std::fmt;

use super::identity::service_account;
use crate::commands::workbench::check::{HTTP_VERBS, RESOURCE_VERBS};
use crate::event::resources::{self, BuiltInResource};
use crate::policy::is_dns_label;
use crate::request::ANONYMOUS;

/// A verb on a resource or a URL. Absent parts are empty. A right for a URL has no resource, and
/// has its path as the name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right<'a> {
    pub namespace: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub name: &'a str,
    pub verb: &'a str,
}

/// The API group of dynamic resource allocation.
pub const DEVICE_GROUP: &str = "resource.k8s.io";

/// The URLs of the ClusterRole `system:public-info-viewer`.
const PUBLIC_URLS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/version", "/version/"];

/// The URLs of the ClusterRole `system:service-account-issuer-discovery`.
const ISSUER_URLS: [&str; 4] = [
    "/.well-known/openid-configuration",
    "/.well-known/openid-configuration/",
    "/openid/v1/jwks",
    "/openid/v1/jwks/",
];

impl Right<'_> {
    pub fn is_for_url(&self) -> bool {
        self.resource.is_empty()
    }

    /// Whether it is the right to act as somebody, who is then the name.
    pub fn is_impersonation(&self) -> bool {
        !self.is_for_url() && (self.verb == "impersonate" || self.verb.starts_with("impersonate:"))
    }

    /// Whether it is for this subresource of ResourceClaims.
    pub fn is_for_claims(&self, subresource: &str) -> bool {
        (self.group, self.resource, self.subresource)
            == (DEVICE_GROUP, "resourceclaims", subresource)
    }

    pub fn built_in(&self) -> Option<BuiltInResource> {
        resources::all().find(|known| known.group == self.group && known.plural == self.resource)
    }

    /// The resource as a rule spells it: `pods` or `pods/log`.
    pub fn rule_resource(&self) -> String {
        match self.subresource {
            "" => self.resource.to_owned(),
            subresource => format!("{}/{subresource}", self.resource),
        }
    }

    /// Whether the bindings that every cluster starts with give it to `identity`.
    pub fn is_granted_by_default(&self, identity: &str) -> bool {
        let has_logged_in = identity != ANONYMOUS;
        if self.is_for_url() {
            let roots = ["/api", "/apis", "/openapi"].into_iter();
            let mut rests = roots.filter_map(|root| self.name.strip_prefix(root));
            let is_discovery = rests.any(|rest| rest.is_empty() || rest.starts_with('/'));
            return self.verb == "get"
                && (PUBLIC_URLS.contains(&self.name)
                    || (has_logged_in && is_discovery)
                    || (service_account(identity).is_some() && ISSUER_URLS.contains(&self.name)));
        }
        let is_self_review = matches!(
            (self.group, self.resource),
            ("authorization.k8s.io", "selfsubjectaccessreviews" | "selfsubjectrulesreviews")
                | ("authentication.k8s.io", "selfsubjectreviews")
        );
        has_logged_in && is_self_review && self.verb == "create" && self.subresource.is_empty()
    }

    /// Says why the right must get no rule, if so. A caller chooses its URL and its method, so a
    /// right can hold text that would allow more in a rule.
    pub fn why_no_rule_fits(&self, identity: &str) -> Option<&'static str> {
        let Self { namespace, group, resource, subresource, name, verb } = *self;
        Some(if self.is_for_url() && !name.starts_with('/') {
            "they name neither a resource nor a path"
        } else if name == "*"
            || (self.is_for_url() && name.contains('*'))
            || [group, resource, subresource, verb].iter().any(|part| part.contains('*'))
        {
            "a rule could read their * as a wildcard"
        } else if !self.has_known_verb() || resource.contains('/') {
            "RBAC has no rule for their verb or resource"
        } else if !namespace.is_empty() && !is_dns_label(namespace) {
            "no namespace can have that name"
        } else if [identity, group, resource, subresource, name].into_iter().any(is_lossy) {
            "they are not valid UTF-8"
        } else {
            return None;
        })
    }

    /// Whether [`Self::why_no_rule_fits`] would object to the name of the object.
    pub fn has_unfit_name(&self) -> bool {
        self.name == "*" || is_lossy(self.name)
    }

    /// Whether a request can have this verb. `escalate` and `bind` do not count, so no event can
    /// bring them into a rule.
    fn has_known_verb(&self) -> bool {
        let known = if self.is_for_url() { HTTP_VERBS } else { RESOURCE_VERBS };
        known.contains(&self.verb)
            || self.is_impersonation()
            || self.is_for_claims("driver") && self.verb.contains("-node:")
            || (self.verb.starts_with("impersonate-on:") && !self.verb.ends_with(':'))
    }
}

fn is_lossy(text: &str) -> bool {
    !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER)
}

/// `get deployments.apps/scale web in namespace shop`. It is not yet safe for a terminal.
impl fmt::Display for Right<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb)?;
        for (before, part) in [
            (" ", self.resource),
            (".", self.group),
            ("/", self.subresource),
            (" ", self.name),
            (" in namespace ", self.namespace),
        ] {
            if !part.is_empty() {
                write!(f, "{before}{part}")?;
            }
        }
        Ok(())
    }
}

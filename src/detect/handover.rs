//! The requests by which one caller lets another act. They join the alerts of both into one incident.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::template::cut;
use crate::event::Event;
use crate::field::assumed_identities;
use crate::json::Value;
use crate::request::action::Action;
use crate::request::controllers::is_controller_task;
use crate::request::rights::{Identity, bound_identities};
use crate::request::{Outcome, credential_issued, impersonated_name, object};

/// Only so many subjects of one binding are followed.
const MAX_RECIPIENTS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum HandoverKind {
    /// The recipient is the ID of the token. For all other kinds it is a user's name.
    Token,
    /// A token whose ID the server has not logged.
    UnnamedToken,
    Certificate,
    Grant,
    Workload,
    Impersonation,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Handover {
    pub kind: HandoverKind,
    pub recipient: Arc<str>,
}

impl Handover {
    pub(super) fn all_of(event: &Event) -> Vec<Self> {
        let Some(action) = Action::of(event) else { return Vec::new() };
        if Outcome::of(event) != Outcome::Succeeded || is_controller_task(event) {
            return Vec::new();
        }
        let text = |value: Option<Value>| Some(value?.as_str()?.into_owned());
        let users = |identities: Vec<Identity>| {
            Vec::from_iter(identities.into_iter().filter_map(|identity| match identity {
                Identity::User(name) => Some(name),
                Identity::Group(_) => None,
            }))
        };
        let assumed = || users(assumed_identities(event));
        let (kind, recipients) = match (action, text(credential_issued(event))) {
            (Action::MintToken, Some(id)) => (HandoverKind::Token, vec![id]),
            (Action::MintToken, None) => (HandoverKind::UnnamedToken, assumed()),
            (Action::RequestCertificate | Action::ApproveCertificate, _) => {
                (HandoverKind::Certificate, assumed())
            }
            (Action::WriteWorkload, _) => (HandoverKind::Workload, assumed()),
            (Action::ChangeRbac, _) => {
                let subjects = bound_identities(event, &object::containing_namespace(event));
                (HandoverKind::Grant, users(subjects))
            }
            _ => (HandoverKind::Grant, Vec::new()),
        };
        let own = recipients.into_iter().take(MAX_RECIPIENTS).map(|name| (kind, name));
        let impersonated =
            text(impersonated_name(event)).map(|it| (HandoverKind::Impersonation, it));
        let handover = |(kind, name)| Self { kind, recipient: cut(name, "…").into() };
        own.chain(impersonated).map(handover).collect()
    }
}

impl HandoverKind {
    /// What stands between the names of the two callers in a sentence.
    pub fn words(self) -> &'static str {
        match self {
            Self::Token => "minted the token of",
            Self::UnnamedToken => "minted a token for",
            Self::Certificate => "obtained the certificate of",
            Self::Grant => "granted a role to",
            Self::Workload => "started a workload as",
            Self::Impersonation => "impersonated",
        }
    }
}

//! What came of a request, as far as one of its events says.

use serde::{Deserialize, Serialize};

use crate::event::{DryRun, Event, EventKey, Stage};

#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Outcome {
    /// The event has no answer, or one that leaves open whether anything was stored.
    #[default]
    Unknown,
    /// The answer is 401 or 403.
    Refused,
    Failed,
    DryRun,
    Succeeded,
}

impl Outcome {
    pub fn of(event: &Event) -> Self {
        let code = event.response_code().filter(|_| event.stage() != Some(Stage::RequestReceived));
        match (code, event.dry_run()) {
            (Some(401 | 403), _) => Self::Refused,
            (Some(400..), DryRun::Yes) => Self::Failed,
            (Some(code @ 400..), _) if !may_have_been_stored(event, code) => Self::Failed,
            (_, DryRun::Yes) => Self::DryRun,
            (Some(..400), DryRun::No) => Self::Succeeded,
            _ => Self::Unknown,
        }
    }

    /// Whether the server's answer is an error, after which nothing can have changed.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Refused | Self::Failed)
    }

    /// Whether an answer counts as an error: 401, 403, 429 or 5xx. A 404 or a 409 is normal for a
    /// controller.
    pub fn is_error_code(code: i64) -> bool {
        matches!(code, 401 | 403 | 429 | 500..)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::DryRun => "dry-run",
            Self::Unknown => "unknown",
        }
    }
}

/// A server that gives up waiting does not know whether etcd has taken the write.
fn may_have_been_stored(event: &Event, code: i64) -> bool {
    const SIGNS: [&str; 6] = ["timeout", "timed out", "deadline", "cancel", "etcd", "rpc error"];
    let gave_up = || {
        let message =
            event.get(EventKey::ResponseStatus).and_then(|it| it.get("message")?.as_str());
        let message = message.unwrap_or_default().to_ascii_lowercase();
        SIGNS.iter().any(|sign| message.contains(sign)) && !message.contains("webhook")
    };
    code == 504 || event.stage() == Some(Stage::Panic) || code >= 500 && gave_up()
}

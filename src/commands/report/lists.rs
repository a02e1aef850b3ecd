//! The lists of the report: their columns, their figures and their order.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ReportList {
    Users,
    Agents,
    Resources,
    Namespaces,
    Errors,
    Sessions,
    SecretReads,
    RbacChanges,
    Impersonations,
    Deprecated,
    /// Only counts the uses of tokens, and is not shown as a list.
    Credentials,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Requests,
    Bytes,
    Failed,
    Unauthorized,
    Forbidden,
    Throttled,
    ServerErrors,
    /// Requests without a final stage.
    Open,
    Last,
}

pub struct ListSpec {
    /// The list's key in JSON.
    pub id: &'static str,
    pub title: &'static str,
    /// The JSON keys of the text columns.
    pub columns: &'static [&'static str],
    /// How many of the last columns stand under their row, because they are long and often empty.
    pub details: usize,
    pub figures: &'static [Figure],
    /// The rows are sorted by this figure, the greatest first.
    pub order: Figure,
}

const RBAC_CHANGE_COLUMNS: &[&str] =
    &["user", "verb", "resource", "namespace", "name", "role", "subjects", "rules", "dry_run"];

impl ReportList {
    pub const ALL: [Self; 10] = [
        Self::Users,
        Self::Agents,
        Self::Resources,
        Self::Namespaces,
        Self::Errors,
        Self::Sessions,
        Self::SecretReads,
        Self::RbacChanges,
        Self::Impersonations,
        Self::Deprecated,
    ];

    /// The lists of security-relevant requests, in the order in which text and HTML show them. The
    /// minted tokens follow the RBAC changes.
    pub const ACTIVITIES: [Self; 6] = [
        Self::RbacChanges,
        Self::Sessions,
        Self::SecretReads,
        Self::Impersonations,
        Self::Errors,
        Self::Deprecated,
    ];

    /// Whether every request counts in this list, under one name. The other lists hold requests of
    /// one kind.
    pub fn is_ranking(self) -> bool {
        matches!(self, Self::Users | Self::Agents | Self::Resources | Self::Namespaces)
    }

    /// Which of its columns has the caller's name.
    pub fn user_column(self) -> Option<usize> {
        let named = self.spec().columns.iter().position(|&column| column == "user");
        named.or((self == Self::Users).then_some(0))
    }

    #[inline]
    pub fn spec(self) -> &'static ListSpec {
        use Figure::*;
        const RANKING: ListSpec = ListSpec {
            id: "",
            title: "",
            columns: &["name"],
            details: 0,
            figures: &[Requests, Bytes],
            order: Requests,
        };
        const ACTIVITY: ListSpec = ListSpec { figures: &[Requests, Failed, Last], ..RANKING };
        match self {
            Self::Users => &ListSpec { id: "users", title: "Users", ..RANKING },
            Self::Agents => &ListSpec { id: "agents", title: "User agents", ..RANKING },
            Self::Resources => &ListSpec { id: "resources", title: "Resources", ..RANKING },
            Self::Namespaces => &ListSpec { id: "namespaces", title: "Namespaces", ..RANKING },
            Self::Credentials => &RANKING,
            Self::Errors => &ListSpec {
                id: "errors",
                title: "Errors by caller",
                columns: &["user", "address"],
                figures: &[Unauthorized, Forbidden, Throttled, ServerErrors, Last],
                ..ACTIVITY
            },
            Self::Sessions => &ListSpec {
                id: "sessions",
                title: "Exec, attach and port-forward",
                columns: &["user", "type", "namespace", "pod", "container", "command"],
                details: 0,
                figures: &[Requests, Failed, Open, Last],
                order: Last,
            },
            Self::SecretReads => &ListSpec {
                id: "secret_reads",
                title: "Secret reads",
                columns: &["user", "verb", "namespace", "name"],
                ..ACTIVITY
            },
            Self::RbacChanges => &ListSpec {
                id: "rbac_changes",
                title: "RBAC changes",
                columns: RBAC_CHANGE_COLUMNS,
                details: 4,
                figures: &[Requests, Failed, Last],
                order: Last,
            },
            Self::Impersonations => &ListSpec {
                id: "impersonations",
                title: "Impersonation",
                columns: &["user", "as_user", "as_groups"],
                ..ACTIVITY
            },
            Self::Deprecated => &ListSpec {
                id: "deprecated_apis",
                title: "Deprecated APIs",
                columns: &["api", "resource", "removed_in", "user", "agent"],
                figures: &[Requests, Last],
                ..ACTIVITY
            },
        }
    }
}

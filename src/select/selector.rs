//! The selectors by name.

/// The variants are in the order in which they are tested: the cheap ones first, and last those
/// that need the whole event.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Selector {
    Verb,
    Stage,
    Resource,
    Name,
    Namespace,
    User,
    UserGroup,
    Code,
    SourceIp,
    AuditId,
    Time,
    Credential,
    Grep,
    Where,
}

impl Selector {
    #[rustfmt::skip]
    pub const ALL: [Self; 14] = [
        Self::Verb, Self::Stage, Self::Resource, Self::Name, Self::Namespace, Self::User,
        Self::UserGroup, Self::Code, Self::SourceIp, Self::AuditId, Self::Time, Self::Credential,
        Self::Grep, Self::Where,
    ];

    /// The flag without its dashes. Datasets store a hash of it, so it must never change.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Verb => "verb",
            Self::Stage => "stage",
            Self::Resource => "resource",
            Self::Name => "name",
            Self::Namespace => "namespace",
            Self::User => "user",
            Self::UserGroup => "user-group",
            Self::Code => "code",
            Self::SourceIp => "source-ip",
            Self::AuditId => "audit-id",
            Self::Time => "since",
            Self::Credential => "credential",
            Self::Grep => "grep",
            Self::Where => "where",
        }
    }
}

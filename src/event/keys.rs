//! The keys of an event and of the objects in it, in the order kube-apiserver writes them.

/// A fixed set of object keys, numbered from 0.
pub trait Keys: Copy + PartialEq + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;
    fn index(self) -> usize;
    fn from_name(name: &[u8]) -> Option<Self>;

    /// Calls `visit` with each key and its spelling `"key":`. The calls are written out, not
    /// looped, so that each compiles to a comparison with a constant and a branch of its own.
    fn each_in_order<E>(visit: impl FnMut(Self, &'static [u8]) -> Result<(), E>) -> Result<(), E>;
}

macro_rules! keys {
    ($(#[$doc:meta])* $set:ident { $($key:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $set { $($key,)* }

        impl Keys for $set {
            const ALL: &'static [Self] = &[$(Self::$key,)*];

            fn name(self) -> &'static str {
                match self { $(Self::$key => $name,)* }
            }

            #[inline(always)]
            fn index(self) -> usize {
                self as usize
            }

            fn from_name(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$key); })*
                None
            }

            #[inline(always)]
            fn each_in_order<E>(
                mut visit: impl FnMut(Self, &'static [u8]) -> Result<(), E>,
            ) -> Result<(), E> {
                $(visit(Self::$key, concat!("\"", $name, "\":").as_bytes())?;)*
                Ok(())
            }
        }
    };
}

keys! {
    /// The top-level keys of an event.
    EventKey {
        Kind = "kind",
        ApiVersion = "apiVersion",
        Level = "level",
        AuditId = "auditID",
        Stage = "stage",
        RequestUri = "requestURI",
        Verb = "verb",
        User = "user",
        ImpersonatedUser = "impersonatedUser",
        AuthenticationMetadata = "authenticationMetadata",
        SourceIps = "sourceIPs",
        UserAgent = "userAgent",
        ObjectRef = "objectRef",
        ResponseStatus = "responseStatus",
        RequestObject = "requestObject",
        ResponseObject = "responseObject",
        RequestReceivedTimestamp = "requestReceivedTimestamp",
        StageTimestamp = "stageTimestamp",
        Annotations = "annotations",
    }
}

keys! {
    /// The keys of `user` and `impersonatedUser`.
    UserKey {
        Username = "username",
        Uid = "uid",
        Groups = "groups",
        Extra = "extra",
    }
}

keys! {
    /// The keys of `objectRef`.
    RefKey {
        Resource = "resource",
        Namespace = "namespace",
        Name = "name",
        Uid = "uid",
        ApiGroup = "apiGroup",
        ApiVersion = "apiVersion",
        ResourceVersion = "resourceVersion",
        Subresource = "subresource",
    }
}

//! When a rule lists the names of the objects that were used.

use super::right::Right;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NamePinning {
    /// List the names where they are few and stable.
    Auto,
    Always,
    Never,
}

/// The most names that count as few, for one verb on one resource in one namespace.
pub const FEW_NAMES: usize = 8;

/// Almost no object has a longer name. One that does is made part of its right, where the limit on
/// a row's key applies.
const MAX_LOOSE_NAME_BYTES: usize = 253;

impl NamePinning {
    /// Splits a right into the part that is certain to be in a rule, and a loose name that the rule
    /// lists only if the other names turn out to be few and stable.
    pub(super) fn split<'a>(self, right: Right<'a>) -> (Right<'a>, &'a str) {
        let unnamed = Right { name: "", ..right };
        let is_own_namespace = right.resource == "namespaces"
            && right.group.is_empty()
            && right.name == right.namespace;
        match self {
            // An unfit name stays, so that its right is left out instead of widened.
            _ if right.is_for_url() || right.has_unfit_name() => (right, ""),
            Self::Never => (unnamed, ""),
            // A Role in the namespace would allow the same, but cannot be made until that exists.
            _ if is_own_namespace => (Right { namespace: "", ..right }, ""),
            Self::Always => (right, ""),
            // Whoever may impersonate any name is an administrator.
            Self::Auto if right.is_impersonation() => (right, ""),
            // The name is that of a driver, and not of a claim.
            Self::Auto if right.is_for_claims("driver") => (right, ""),
            Self::Auto if right.name.len() > MAX_LOOSE_NAME_BYTES => (right, ""),
            Self::Auto => (unnamed, right.name),
        }
    }
}

/// Whether objects of this kind come and go, whatever they are called.
pub fn is_short_lived(right: &Right) -> bool {
    matches!(
        (right.group, right.resource, right.subresource),
        ("" | "events.k8s.io", "events", _)
            | ("", "nodes", _)
            | ("", "pods", "binding")
            | ("certificates.k8s.io", "certificatesigningrequests", _)
    )
}

/// Whether a program seems to have made the name up, so that the next object will have another.
pub fn looks_generated(name: &str) -> bool {
    let is_separator = |byte: &u8| matches!(byte, b'-' | b'.');
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    name.starts_with("sh.helm.release.")
        || name.strip_prefix("ip-").is_some_and(starts_with_digit)
        || name.as_bytes().split(is_separator).skip(1).last().is_some_and(is_random_suffix)
        || name.as_bytes().split(is_separator).skip(1).any(is_serial)
}

/// `generateName` and the controllers' hashes use an alphabet without vowels, 0, 1 and 3.
fn is_random_suffix(word: &[u8]) -> bool {
    matches!(word.len(), 5 | 8..=10)
        && word.iter().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(byte))
        && !matches!(word, b"https" | b"pgsql" | b"mssql")
}

/// Whether `word` looks like a time, a commit, a hash or the start of a UID. The caller skips a
/// name's first word, since operators commonly give their lease a fixed name such as
/// `86f835c3.example.com`.
fn is_serial(word: &[u8]) -> bool {
    word.len() >= 7 && word.iter().all(u8::is_ascii_hexdigit) && word.iter().any(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::looks_generated;

    #[test]
    fn generated_names_are_told_from_chosen_ones() {
        for name in [
            "web-7d9c6b5f4d-x2x9z",
            "web-7d9c6b5f4d",
            "backup-29012345",
            "pvc-0f4166f7-6c6b-4977-8de4-9e4907b3395c",
            "web.17a3c0ffee123456",
            "sh.helm.release.v1.shop.v3",
            "ip-10-0-1-2.ec2.internal",
        ] {
            assert!(looks_generated(name), "{name}");
        }
        for name in
            ["web", "db-0", "kube-root-ca.crt", "shop-https", "86f835c3.example.com", "ip-masq"]
        {
            assert!(!looks_generated(name), "{name}");
        }
    }
}

//! The policies that are built into the program.

/// The name and text of each built-in policy.
const BUILTIN: [(&str, &str); 4] = [
    ("default", include_str!("../../rules/default.yaml")),
    ("security", include_str!("../../rules/security.yaml")),
    ("metadata", include_str!("../../rules/metadata.yaml")),
    ("everything", include_str!("../../rules/everything.yaml")),
];

/// The text of the built-in policy `name`. The error lists the names that exist.
pub fn builtin_text(name: &str) -> Result<&'static str, String> {
    let found = BUILTIN.iter().find(|(known, _)| *known == name);
    found.map(|(_, text)| *text).ok_or_else(|| {
        let known = BUILTIN.map(|(name, _)| name).join(", ");
        format!("there is no built-in policy {name:?}; choose one of {known}")
    })
}

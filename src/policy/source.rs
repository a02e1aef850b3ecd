//! Where policies come from: files, and those built into the program.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Policy, Severity};

/// The name and text of each built-in policy.
const BUILTIN: [(&str, &str); 4] = [
    ("default", include_str!("../../rules/default.yaml")),
    ("security", include_str!("../../rules/security.yaml")),
    ("metadata", include_str!("../../rules/metadata.yaml")),
    ("everything", include_str!("../../rules/everything.yaml")),
];

/// Far above any real policy. It stops a log that was given in a policy's place.
const MAX_BYTES: u64 = 8 << 20;

pub fn builtin_text(name: &str) -> Result<&'static str> {
    let found = BUILTIN.iter().find(|(known, _)| *known == name);
    found.map(|(_, text)| *text).ok_or_else(|| {
        let known = BUILTIN.map(|(name, _)| name).join(", ");
        anyhow!("there is no built-in policy {name:?}; choose one of {known}")
    })
}

/// The contents of a file or of `builtin:NAME`.
pub fn text_of(name: &Path) -> Result<Cow<'static, [u8]>> {
    let shown = name.to_string_lossy();
    if let Some(builtin) = shown.strip_prefix("builtin:") {
        return Ok(builtin_text(builtin)?.as_bytes().into());
    }
    let mut text = Vec::new();
    let read = File::open(name).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text));
    let length = read.with_context(|| match builtin_text(&shown) {
        Ok(_) => format!("cannot read the policy {shown} (the built-in one is builtin:{shown})"),
        Err(_) => format!("cannot read the policy {shown}"),
    })?;
    ensure!(length as u64 <= MAX_BYTES, "{shown} is over {} MiB: not a policy", MAX_BYTES >> 20);
    Ok(text.into())
}

/// Loads a file or `builtin:NAME`, and logs its warnings.
pub fn load(name: &Path) -> Result<Policy> {
    let shown = name.to_string_lossy();
    let policy = Policy::parse(text_of(name)?).map_err(|error| error.in_file(&shown))?;
    for diagnostic in policy.diagnostics() {
        let message = diagnostic.located(Some(&shown));
        match diagnostic.severity {
            Severity::Note => tracing::info!("note: {message}"),
            _ => tracing::warn!("{message}"),
        }
    }
    Ok(policy)
}

//! Reads the policy that a user names: a file, or `builtin:NAME`.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};

use crate::diagnostic::DiagnosticLevel;
use crate::policy::{Policy, builtin_text};

/// The limit is far above any real policy. It stops a log that was given in a policy's place.
const MAX_BYTES: u64 = 8 << 20;

/// The contents of a file or of `builtin:NAME`.
pub fn text_of(name: &Path) -> Result<Cow<'static, [u8]>> {
    let shown = name.to_string_lossy();
    if let Some(builtin) = shown.strip_prefix("builtin:") {
        return Ok(builtin_text(builtin).map_err(Error::msg)?.as_bytes().into());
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
        let message = diagnostic.clone().in_file(&shown).located();
        match diagnostic.severity {
            DiagnosticLevel::Note => tracing::info!("note: {message}"),
            _ => tracing::warn!("{message}"),
        }
    }
    Ok(policy)
}

//! The program that a caller says it uses. The caller chooses the user agent, so it may count against
//! the caller, and never for it.

use crate::event::{Event, EventKey};

/// Programs that send whatever a person or a script tells them to. No controller runs on these.
const GENERAL_TOOLS: [&str; 16] = [
    "curl",
    "go-http-client",
    "httpie",
    "k9s",
    "kubectl",
    "mozilla",
    "oc",
    "postmanruntime",
    "powershell",
    "python-httpx",
    "python-requests",
    "python-urllib",
    "python-urllib3",
    "ruby",
    "wget",
    "xh",
];

const MAX_NAME_BYTES: usize = 64;

/// The program's name in lower case, without its version or `.exe`, as in `kubectl`.
pub fn client_program(event: &Event) -> String {
    let agent = event.text(EventKey::UserAgent).unwrap_or_default();
    let name = agent.split(|byte| b"/ (".contains(byte)).next().unwrap_or_default();
    let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]).to_lowercase();
    let name = name.strip_suffix(".exe").unwrap_or(&name);
    // Go names a client after its file, which may be `kubectl-1.34.1` or `provider_v2.30.0_x5`.
    let starts_version = |&(at, _): &(usize, &str)| {
        name[at + 1..].trim_start_matches('v').starts_with(|next: char| next.is_ascii_digit())
    };
    let version = name.match_indices(['-', '_', '.']).find(starts_version);
    name[..version.map_or(name.len(), |(at, _)| at)].to_owned()
}

/// The operating system that the user agent names, or nothing.
pub fn client_system(event: &Event) -> &'static str {
    let agent = event.text(EventKey::UserAgent).unwrap_or_default();
    let is_named = |system: &&str| {
        memchr::memchr_iter(b'(', &agent).any(|at| agent[at..].starts_with(system.as_bytes()))
    };
    ["(linux/", "(darwin/", "(windows/"].into_iter().find(is_named).unwrap_or_default()
}

/// The client's name, if it is one that people and scripts use.
pub fn general_tool(event: &Event) -> Option<String> {
    Some(client_program(event)).filter(|name| GENERAL_TOOLS.contains(&name.as_str()))
}

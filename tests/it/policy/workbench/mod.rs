//! `policy check`, `replay`, `explain`, `suggest` and `show`.

mod check;
mod explain;
mod replay;
mod suggest;

use serde_json::Value;

use super::HEADER;
use crate::support::{Folder, Output};

fn json_of(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

fn json_lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// A folder with `audit.log`, and `policy.yaml` with these rules.
fn bench(rules: &str, log: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("policy.yaml", format!("{HEADER}rules:\n{rules}"));
    folder.write("audit.log", log);
    folder
}

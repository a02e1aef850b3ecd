//! Small logs and datasets to search.

use serde_json::Value;

use super::{Folder, Output, event};

/// JSON lines of ordinary events with these changes, numbered from 0.
pub fn log_of(changes: impl IntoIterator<Item = Value>) -> String {
    (0..).zip(changes).map(|(number, changes)| format!("{}\n", event(number, changes))).collect()
}

/// A folder with `log` as `in.log`, and as the dataset `archive`.
pub fn with_dataset(log: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    folder.write("in.log", log);
    folder.run(&["convert", "in.log", "-o", "archive"]).exits(0);
    folder
}

/// Runs a command line whose arguments have no spaces.
pub fn run_line(folder: &Folder, line: &str) -> Output {
    folder.run(&Vec::from_iter(line.split(' ')))
}

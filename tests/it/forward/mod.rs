//! HTTP outputs, against a receiver whose answers the tests decide, and against `serve`.

mod access;
mod answers;
mod limits;
mod live;
mod protocols;
pub mod receiver;
mod refusals;

use std::ops::Range;

use crate::support::running::Running;
use crate::support::{Folder, Output, events, run_command};

/// Runs `filter` on `input`, with the rejects in the folder's file `rejects`.
fn send(folder: &Folder, url: &str, options: &[&str], input: impl AsRef<[u8]>) -> Output {
    folder.write("in.log", input);
    let arguments = [&["filter", "in.log", "--rejects", "rejects", "--output", url], options];
    run_command(&mut folder.command(&arguments.concat()), b"")
}

/// The numbers of the events in the folder's file `rejects`.
fn rejected(folder: &Folder) -> Vec<u64> {
    let rejects = events(&folder.read("rejects"));
    rejects.iter().map(|event| event["auditID"].as_str().unwrap().parse().unwrap()).collect()
}

fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

/// A `serve` that writes to stdout, and its URL.
fn start_serve(folder: &Folder, options: &[&str]) -> (Running, String) {
    let arguments = [&["serve", "--listen", "127.0.0.1:0"], options].concat();
    let serve = Running::start(&mut folder.command(&arguments));
    let url = serve.wait_for("listening on ");
    (serve, url)
}

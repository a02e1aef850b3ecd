//! `serve`, driven over loopback as an API server would drive it.

mod access;
mod alerts;
mod backlog;
mod client;
mod crashes;
mod outputs;
mod overload;
mod requests;
mod spool;

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::support::running::Running;
use crate::support::{Folder, dataset, event};
use client::Reply;

struct Server {
    running: Running,
    address: String,
}

fn command(folder: &Folder, options: &[&str]) -> Command {
    let addresses = ["serve", "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"];
    folder.command(&[&addresses, options].concat())
}

impl Server {
    fn start(folder: &Folder, options: &[&str]) -> Self {
        Self::from(&mut command(folder, options))
    }

    /// Starts it under the shell's `ulimit`.
    fn start_limited(folder: &Folder, limit: &str, options: &[&str]) -> Self {
        let serve = command(folder, options);
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
        Self::from(
            shell.arg(serve.get_program()).args(serve.get_args()).current_dir(folder.path("")),
        )
    }

    fn from(command: &mut Command) -> Self {
        let running = Running::start(command);
        let url = running.wait_for("listening on ");
        Self { address: url.split_once("://").unwrap().1.to_owned(), running }
    }

    fn post(&self, body: impl AsRef<[u8]>) -> Reply {
        client::post(&self.address, body.as_ref()).unwrap()
    }

    #[track_caller]
    fn store(&self, body: impl AsRef<[u8]>) {
        self.post(body).is(200);
    }

    fn get(&self, path: &str) -> Reply {
        let mut stream = client::connect(&self.running.wait_for("metrics on http://")).unwrap();
        client::exchange(&mut stream, &format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n"), b"")
            .unwrap()
    }

    #[track_caller]
    fn metric(&self, name: &str) -> f64 {
        self.running.metric(name)
    }

    #[track_caller]
    fn stop(self) -> crate::support::Output {
        self.running.terminate().exits(0)
    }
}

/// An event as the API server puts it in a list, with `padding` more bytes.
fn item(number: u64, padding: usize) -> String {
    let mut event = event(number, json!({"userAgent": "PADDING"}));
    event.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    event.to_string().replace("PADDING", &"x".repeat(padding))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items = items.into_iter().collect::<Vec<_>>().join(",");
    format!(
        r#"{{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{{}},"items":[{items}]}}"#
    ) + "\n"
}

fn batch(numbers: Range<u64>) -> String {
    list(numbers.map(|number| item(number, 0)))
}

/// A batch of 2.3 MB, which does not stay in memory.
fn large_batch(numbers: Range<u64>) -> String {
    let padding = 2_300_000 / (numbers.end - numbers.start) as usize;
    list(numbers.map(|number| item(number, padding)))
}

fn all(numbers: Range<u64>) -> Vec<u64> {
    numbers.collect()
}

/// The numbers of the events in the dataset `out`.
fn stored(folder: &Folder) -> Vec<u64> {
    dataset::numbers(&folder.path("out"))
}

/// The numbers of the events on stdout, in their order.
fn printed(stdout: &[u8]) -> Vec<u64> {
    let events = crate::support::events(stdout);
    events.iter().map(|event| event["auditID"].as_str().unwrap().parse().unwrap()).collect()
}

/// The spool's files that have `part` in their name, in order.
fn spool_files(folder: &Folder, part: &str) -> Vec<PathBuf> {
    let with_config = folder.path("state/spool");
    let spool = if with_config.exists() { with_config } else { folder.path("out/_state/spool") };
    let entries = std::fs::read_dir(spool).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_str().unwrap().contains(part));
    paths.sort();
    paths
}

//! `audit-proc dataset verify|compact|prune|seal`, and the manifest that they work from.

mod compact;
mod crashes;
mod formats;
mod identity;
mod prune_and_seal;
mod settings;
mod tampering;
mod verify;
mod vouching;

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use crate::support::running::Running;
use crate::support::{Folder, Output, event, run_command, wait_until};

const SIGN: [&str; 2] = ["--sign-key", "own.key"];
const COMPACT: [&str; 5] = ["dataset", "compact", "out", "--sign-key", "own.key"];
const TAIL: [&str; 7] = [
    "tail",
    "live.log",
    "-o",
    "out",
    "--state-dir=state",
    "--flush-interval=20ms",
    "--sign-key=own.key",
];

/// An Ed25519 key, which is the same whenever it has the same name.
struct Key {
    seed: Vec<u8>,
    pair: Ed25519KeyPair,
}

impl Key {
    fn named(name: &str) -> Self {
        let seed = digest(&SHA256, name.as_bytes()).as_ref().to_vec();
        Self { pair: Ed25519KeyPair::from_seed_unchecked(&seed).unwrap(), seed }
    }

    fn private_der(&self) -> Vec<u8> {
        [b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", &self.seed[..]]
            .concat()
    }

    fn public_der(&self) -> Vec<u8> {
        [b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", self.pair.public_key().as_ref()]
            .concat()
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}

fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The event with this number is on day `number % 3 + 1` of March, and later numbers are earlier.
fn line(number: u64) -> String {
    let time = format!("2026-03-0{}T12:00:00.{:06}Z", day_of(number), 999_999 - number);
    format!("{}\n", event(number, json!({"stageTimestamp": time})))
}

fn day_of(number: u64) -> u64 {
    number % 3 + 1
}

/// The dataset `out`, with the keys `own` and `other` beside it.
struct Archive {
    folder: Folder,
    /// The number of the next event.
    written: u64,
}

impl Archive {
    fn new() -> Self {
        let folder = Folder::new();
        for name in ["own", "other"] {
            let key = Key::named(name);
            folder.write(&format!("{name}.key"), pem("PRIVATE KEY", &key.private_der()));
            folder.write(&format!("{name}.pub"), pem("PUBLIC KEY", &key.public_der()));
        }
        folder.write("live.log", "");
        Self { folder, written: 0 }
    }

    /// Each run gives each of the three days one file with two events.
    fn with_runs(runs: usize) -> Self {
        let mut archive = Self::new();
        (0..runs).for_each(|_| archive.convert(&SIGN));
        archive
    }

    fn copy(&self) -> Self {
        let folder = Folder::new();
        for name in self.keys_below("") {
            folder.write(&name, self.folder.read(&name));
        }
        Self { folder, written: self.written }
    }

    fn next_lines(&mut self, count: u64) -> String {
        self.written += count;
        (self.written - count..self.written).map(line).collect()
    }

    /// Writes a log of six new events, and returns its name.
    fn new_log(&mut self) -> String {
        let (name, lines) = (format!("{}.log", self.written), self.next_lines(6));
        self.folder.write(&name, lines);
        name
    }

    fn convert(&mut self, more: &[&str]) {
        let log = self.new_log();
        self.run(&["convert", &log, "-o", "out"], more).exits(0);
    }

    fn write_live(&mut self, count: u64) {
        let lines = self.next_lines(count);
        let log = fs::OpenOptions::new().append(true).open(self.folder.path("live.log"));
        log.unwrap().write_all(lines.as_bytes()).unwrap();
    }

    fn tail(&self, more: &[&str]) -> Running {
        let running = Running::start(self.folder.command(&TAIL).args(more));
        running.wait_for("following ");
        running
    }

    /// Gives a running `tail` three events, and waits until they are in the dataset.
    fn commit_live(&mut self) {
        self.write_live(3);
        self.wait_until_read(self.written - 3..self.written);
    }

    fn wait_until_read(&self, numbers: Range<u64>) {
        wait_until("the events are stored", || {
            let stored = read_numbers(&self.run(&["filter", "out"], &[]));
            numbers.clone().all(|number| stored.contains(&number))
        });
    }

    fn run(&self, arguments: &[&str], more: &[&str]) -> Output {
        self.folder.run(&[arguments, more].concat())
    }

    /// The exit status is 99 if the fail point `step` was reached.
    fn run_until(&self, step: &str, arguments: &[&str]) -> Output {
        run_command(self.folder.command(arguments).env("AUDIT_PROC_ABORT_AT", step), b"")
    }

    fn compact(&self, more: &[&str]) -> Output {
        self.run(&COMPACT, more)
    }

    /// The report, which must agree with the exit status.
    #[track_caller]
    fn verify(&self, more: &[&str]) -> Value {
        let verify = ["dataset", "verify", "out", "--public-key=own.pub", "--format=json"];
        let output = self.run(&verify, more);
        let report: Value = serde_json::from_slice(&output.stdout).expect(&output.stderr);
        assert_eq!(report["ok"], report["findings"] == json!([]));
        output.exits(i32::from(report["ok"] != true));
        report
    }

    /// Each finding as its kind and path.
    #[track_caller]
    fn findings(&self, more: &[&str]) -> Vec<String> {
        kinds_and_paths(&self.verify(more)["findings"])
    }

    #[track_caller]
    fn assert_sound(&self) -> Value {
        let report = self.verify(&[]);
        assert_eq!(report["findings"], json!([]));
        report
    }

    /// The numbers that `filter` gives, sorted.
    #[track_caller]
    fn read(&self) -> Vec<u64> {
        let mut numbers = read_numbers(&self.run(&["filter", "out"], &[]).exits(0));
        numbers.sort_unstable();
        numbers
    }

    /// Our reader, other engines and `verify` all find every event once.
    #[track_caller]
    fn assert_whole(&self) {
        let all = Vec::from_iter(0..self.written);
        assert_eq!(self.read(), all);
        assert_eq!(crate::support::dataset::numbers(&self.path("")), all);
        assert_eq!(self.assert_sound()["events"], self.written);
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.path("out").join(key)
    }

    fn keys_below(&self, folder: &str) -> Vec<String> {
        let root = self.folder.path(folder);
        let entries = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|it| it.path().strip_prefix(&root).unwrap().display().to_string()).collect()
    }

    /// The keys in the dataset that start so, in order.
    fn keys(&self, start: &str) -> Vec<String> {
        self.keys_below("out").into_iter().filter(|key| key.starts_with(start)).collect()
    }

    fn record(&self, key: &str) -> Value {
        let text = fs::read_to_string(self.path(key)).unwrap();
        serde_json::from_str(text.lines().next().unwrap()).unwrap()
    }

    /// Stores a record under the name that fits it, as someone would who knows the format.
    fn forge(&self, record: &Value, signer: Option<&str>) -> String {
        let mut text = format!("{record}\n");
        if let Some(name) = signer {
            let signature = BASE64_STANDARD.encode(Key::named(name).pair.sign(text.as_bytes()));
            text += &format!("{}\n", json!({"signature": signature}));
        }
        let (writer, number) =
            (record["writer"].as_str().unwrap(), record["sequence"].as_u64().unwrap());
        let hash = if writer.contains('/') {
            String::new()
        } else {
            format!("-{}", &sha256(text.as_bytes())[..16])
        };
        let key = format!("_manifest/{writer}/{number:010}{hash}.jsonl");
        self.folder.write(&format!("out/{key}"), text);
        key
    }

    /// The keys of the records of the one `tail`, in order.
    fn live_chain(&self) -> Vec<String> {
        let mut keys = self.keys("_manifest/");
        keys.retain(|key| self.record(key)["command"] == "tail");
        keys
    }

    fn flip_a_bit(&self, key: &str, random: &mut fastrand::Rng) {
        let mut bytes = fs::read(self.path(key)).unwrap();
        let at = random.usize(..bytes.len());
        bytes[at] ^= 1 << random.u8(..8);
        fs::write(self.path(key), bytes).unwrap();
    }
}

fn kinds_and_paths(findings: &Value) -> Vec<String> {
    let name =
        |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["path"].as_str().unwrap());
    findings.as_array().unwrap().iter().map(name).collect()
}

fn kinds(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

fn read_numbers(output: &Output) -> Vec<u64> {
    output.events().iter().map(|it| it["auditID"].as_str().unwrap().parse().unwrap()).collect()
}

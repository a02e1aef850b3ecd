//! What the tests share: running the program, test data, and waiting for conditions.

pub mod archives;
pub mod dataset;
pub mod logs;
#[cfg(target_os = "linux")]
pub mod power_loss;
pub mod running;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::clouds::servers::keep_from_clouds;

pub fn audit_proc() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_audit-proc"));
    // No test may leave state in the home of whoever runs it.
    command.env("XDG_STATE_HOME", "/dev/null");
    keep_from_clouds(&mut command);
    command
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in stderr: {}", self.stderr);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn events(&self) -> Vec<Value> {
        events(&self.stdout)
    }
}

/// A folder of the test's own, in which the program runs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Copies in all that a folder of `tests/data/formats/` holds.
    pub fn copy_fixture(&self, name: &str) {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/formats").join(name);
        for file in walkdir::WalkDir::new(&fixture).into_iter().map(Result::unwrap) {
            let name = file.path().strip_prefix(&fixture).unwrap().to_str().unwrap();
            if file.file_type().is_file() {
                self.write(name, std::fs::read(file.path()).unwrap());
            }
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = audit_proc();
        command.current_dir(self.0.path()).env("XDG_STATE_HOME", self.path("home")).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        run_command(&mut self.command(arguments), b"")
    }
}

/// Runs the program with `stdin` as its input.
pub fn run(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Output {
    run_command(audit_proc().args(arguments), stdin.as_ref())
}

pub fn run_command(command: &mut Command, stdin: &[u8]) -> Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The program may rightly stop before it has read everything.
        scope.spawn(move || pipe.write_all(stdin).ok());
        child.wait_with_output().unwrap()
    });
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    Output { code: output.status.code(), stdout: output.stdout, stderr }
}

/// A file of the repository, decompressed if its name ends in `.zst`.
pub fn repository_file(name: &str) -> Vec<u8> {
    let bytes = std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
    if name.ends_with(".zst") { zstd::decode_all(&bytes[..]).unwrap() } else { bytes }
}

/// What kube-apiserver logged for a fixed list of requests, some with bodies that strict JSON
/// readers refuse.
pub fn probes() -> Vec<u8> {
    repository_file("tests/data/probes.log.zst")
}

/// A few hundred events of a busy control plane.
pub fn sample() -> Vec<u8> {
    repository_file("samples/audit.log")
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

pub fn events(text: &[u8]) -> Vec<Value> {
    lines(text).map(|line| serde_json::from_slice(line).unwrap()).collect()
}

/// An ordinary event whose `auditID` is `number`, with `changes` laid over its top-level keys.
pub fn event(number: u64, changes: Value) -> Value {
    let mut event = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata",
        "auditID": number.to_string(), "stage": "ResponseComplete", "verb": "get",
        "requestURI": "/api/v1/namespaces/shop/pods/web",
        "user": {"username": "alice", "groups": ["dev"]},
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "web", "apiVersion": "v1"},
        "responseStatus": {"metadata": {}, "code": 200},
        "requestReceivedTimestamp": "2026-03-01T12:00:00.000000Z",
        "stageTimestamp": "2026-03-01T12:00:00.002000Z",
    });
    for (key, value) in changes.as_object().unwrap() {
        event[key] = value.clone();
    }
    event
}

/// JSON lines of the ordinary events with these numbers.
pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|number| format!("{}\n", event(number, json!({})))).collect()
}

/// Polls until `condition` holds. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

//! A program that keeps running while the test works.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::{Output, wait_until};

/// Is killed when it is dropped.
pub struct Running {
    child: Child,
    stdout: Collected,
    stderr: Collected,
}

struct Collected {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Collected {
    fn from(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = std::thread::spawn(move || {
            let mut piece = vec![0; 1 << 16];
            while let Ok(read @ 1..) = pipe.read(&mut piece) {
                shared.lock().unwrap().extend_from_slice(&piece[..read]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn so_far(&self) -> Vec<u8> {
        self.bytes.lock().unwrap().clone()
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut running = Self::with_unread_stdout(command);
        running.stdout = Collected::from(running.child.stdout.take().unwrap());
        running
    }

    /// Its stdout is a pipe that stays open, and fills up.
    pub fn with_unread_stdout(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stderr = Collected::from(child.stderr.take().unwrap());
        Self { child, stdout: Collected::from(std::io::empty()), stderr }
    }

    pub fn close_unread_stdout(&mut self) {
        self.child.stdout.take().unwrap();
    }

    pub fn stdin(&mut self) -> &mut std::process::ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin.take().unwrap();
    }

    pub fn stdout(&self) -> Vec<u8> {
        self.stdout.so_far()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr.so_far()).into_owned()
    }

    /// Waits until stderr has `text`, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let rest = || Some(self.stderr().split_once(text)?.1.split_once('\n')?.0.to_owned());
        wait_until(&format!("stderr says {text:?}"), || {
            let ended = self.stderr.reader.as_ref().is_none_or(JoinHandle::is_finished);
            assert!(!ended || rest().is_some(), "ended without {text:?}: {}", self.stderr());
            rest().is_some()
        });
        rest().unwrap()
    }

    /// The whole answer of its metrics port, head and body.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.wait_for("metrics on http://")).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").as_bytes()).unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// `name` has no `audit_proc_` before it.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let (answer, prefix) = (self.get("/metrics"), format!("audit_proc_{name} "));
        let value = answer.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {name} in {answer}")).parse().unwrap()
    }

    #[track_caller]
    pub fn output_metric(&self, output: &str, name: &str) -> f64 {
        self.metric(&format!("output_{name}{{output=\"{output}\"}}"))
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends a signal such as `TERM` or `HUP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the program to end by itself.
    pub fn wait(mut self) -> Output {
        wait_until("the program ends", || self.has_ended());
        for reader in [self.stdout.reader.take(), self.stderr.reader.take()] {
            reader.unwrap().join().unwrap();
        }
        let code = self.child.wait().unwrap().code();
        Output { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn terminate(self) -> Output {
        self.signal("TERM");
        self.wait()
    }

    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

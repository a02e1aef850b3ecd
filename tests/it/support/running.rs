//! A program that keeps running while the test works.

use std::io::Read;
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
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = Collected::from(child.stdout.take().unwrap());
        let stderr = Collected::from(child.stderr.take().unwrap());
        Self { child, stdout, stderr }
    }

    pub fn stdin(&mut self) -> &mut std::process::ChildStdin {
        self.child.stdin.as_mut().unwrap()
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

//! The server of `ui`. `tests/real/test_ui*.py` drive its page in a browser.

mod answers;
mod guards;
mod lifetime;

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::support::running::Running;
use crate::support::{Folder, wait_until};

const INCIDENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/incident.log.zst");

struct Ui {
    running: Running,
    /// As in `127.0.0.1:7683`.
    host: String,
    token: String,
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// Its `TMPDIR` is `tmp` in `folder`.
fn ui_command(folder: &Folder, arguments: &[&str]) -> Command {
    std::fs::create_dir_all(folder.path("tmp")).unwrap();
    let mut command = folder.command(&["ui"]);
    command.args(arguments).env("TMPDIR", folder.path("tmp"));
    command
}

impl Ui {
    /// Waits until the logs are converted.
    fn open(folder: &Folder, arguments: &[&str]) -> Self {
        let ui = Self::start(ui_command(folder, arguments).args(["--no-open", "--port=0"]));
        ui.wait_for_conversion();
        ui
    }

    fn start(command: &mut Command) -> Self {
        let running = Running::start(command);
        running.wait_for("open that address");
        wait_until("it prints its address", || running.stdout().ends_with(b"\n"));
        let address = String::from_utf8(running.stdout()).unwrap();
        let (host, token) = address.trim_end()["http://".len()..].split_once("/#token=").unwrap();
        Self { host: host.into(), token: token.into(), running }
    }

    fn wait_for_conversion(&self) {
        wait_until("the logs are converted", || self.ask("status", &[])["converting"].is_null());
    }

    /// `line` has the method and the path.
    fn send(&self, line: &str, host: &str, token: &str) -> Reply {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let headers = format!("Host: {host}\r\nAuthorization: Bearer {token}\r\nConnection: close");
        stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    fn get(&self, route: &str, parameters: &[(&str, &str)]) -> Reply {
        let pairs = parameters.iter().map(|(name, value)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        });
        let line = format!("GET /api/{route}?{}", Vec::from_iter(pairs).join("&"));
        self.send(&line, &self.host, &self.token)
    }

    #[track_caller]
    fn ask(&self, route: &str, parameters: &[(&str, &str)]) -> Value {
        let reply = self.get(route, parameters);
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }

    fn incidents(&self) -> Value {
        let mut answer = self.ask("incidents", &[("refresh", "")]);
        wait_until("the incidents are found", || {
            answer = self.ask("incidents", &[]);
            answer["is_running"].is_null()
        });
        answer
    }
}

//! The start, the conversion of logs, and the end.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{Ui, ui_command};
use crate::support::{Folder, numbered, run_command, wait_until};

fn temporary_files(folder: &Folder) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder.path("tmp")).min_depth(1).into_iter();
    entries.map(|entry| entry.unwrap().into_path()).collect()
}

#[test]
fn converted_logs_are_private_and_removed_at_the_end() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    for signal in ["INT", "TERM", "HUP"] {
        let ui = Ui::open(&folder, &["audit.log"]);
        let files = temporary_files(&folder);
        let modes = files.iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(Vec::from_iter(modes), [0o700, 0o600]);
        ui.running.signal(signal);
        ui.running.wait().exits(0);
        assert!(temporary_files(&folder).is_empty());
    }
}

#[test]
fn a_pipe_shows_progress_and_gives_no_answer_before_its_end() {
    let folder = Folder::new();
    for is_read_to_its_end in [true, false] {
        let mut ui = Ui::start(&mut ui_command(&folder, &["--no-open", "--port=0"]));
        ui.running.stdin().write_all(numbered(0..5000).as_bytes()).unwrap();
        let events = || ui.ask("status", &[])["converting"]["events"].as_u64().unwrap();
        wait_until("it has read some events", || events() > 0);
        assert!(ui.get("requests", &[]).body.contains("still being converted"));
        if is_read_to_its_end {
            ui.running.close_stdin();
            ui.wait_for_conversion();
            let counted = ui.ask("counts", &[("table", "user|||1")]);
            assert_eq!(counted["tables"][0]["rows"][0]["requests"], 5000);
        }
        ui.running.terminate().exits(0);
        assert!(temporary_files(&folder).is_empty());
    }
}

#[test]
fn a_mistake_on_the_command_line_ends_it_before_it_prints_an_address() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("--port={}", taken.local_addr().unwrap().port());
    for (mistake, cause) in [
        ("missing.log", "cannot read missing.log"),
        ("--where=usr = x", "did you mean"),
        ("--rules=missing.yaml", "missing.yaml"),
        ("--baseline=missing.log", "cannot read missing.log"),
        (&port, "cannot listen on 127.0.0.1"),
    ] {
        let mut command = ui_command(&folder, &["--no-open", "audit.log", mistake]);
        assert_eq!(run_command(&mut command, b"").exits(2).says(cause).text(), "");
        assert!(temporary_files(&folder).is_empty());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_desktop_the_browser_gets_the_token_through_a_file() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    folder.write("bin/xdg-open", "#!/bin/sh\necho \"$@\" > opening; /bin/mv opening opened\n");
    std::fs::set_permissions(folder.path("bin/xdg-open"), PermissionsExt::from_mode(0o700))
        .unwrap();
    let mut command = ui_command(&folder, &["audit.log", "--port=0"]);
    let ui = Ui::start(command.env("PATH", folder.path("bin")).env("DISPLAY", ":9"));
    wait_until("the browser is opened", || folder.path("opened").exists());
    let arguments = String::from_utf8(folder.read("opened")).unwrap();
    assert!(!arguments.contains(&ui.token));
    let page = std::fs::read_to_string(arguments.trim_end()).unwrap();
    assert!(page.contains(&format!("url=http://{}/#token={}", ui.host, ui.token)));
}

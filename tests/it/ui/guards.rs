//! Who may ask, and what they can get.

use std::path::Path;

use super::{INCIDENT, Ui};
use crate::support::{Folder, numbered};

const ROUTES: [&str; 11] = [
    "extent",
    "status",
    "check",
    "counts",
    "requests",
    "stages",
    "changes",
    "object",
    "roles",
    "incidents",
    "download",
];

#[test]
fn each_route_needs_the_token_a_local_host_and_get() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    let (ui, other) = (Ui::open(&folder, &["audit.log"]), Ui::open(&folder, &["audit.log"]));
    assert!(ui.host.starts_with("127.0.0.1:") && ui.token.len() == 32);
    for route in ROUTES {
        let line = format!("GET /api/{route}");
        for token in ["", &ui.token[..31], &format!("{}0", ui.token), &other.token] {
            assert_eq!(ui.send(&line, &ui.host, token).status, 401, "{route}");
        }
        for host in ["", "rebound.invalid", "localhost.invalid:80", "localhost:1@rebound.invalid"] {
            assert_eq!(ui.send(&line, host, &ui.token).status, 403, "{route}");
        }
        assert_eq!(ui.send(&format!("POST /api/{route}"), &ui.host, &ui.token).status, 405);
    }
    assert_eq!(ui.send("GET /", "rebound.invalid", "").status, 403);
    // The near end of `ssh -L` has a port of its own.
    for host in ["localhost:9", "127.0.0.1", "[::1]:9"] {
        assert_eq!(ui.send("GET /api/status", host, &ui.token).status, 200);
    }
}

#[test]
fn it_serves_all_files_of_the_page_under_a_strict_policy_and_no_others() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    let ui = Ui::open(&folder, &["audit.log"]);
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ui/page");
    let files = walkdir::WalkDir::new(&page).into_iter().map(|entry| entry.unwrap().into_path());
    let files = Vec::from_iter(files.filter(|path| path.is_file()));
    assert!(files.len() > 20);
    for file in files {
        let name = file.strip_prefix(&page).unwrap().display();
        let reply = ui.send(&format!("GET /{name}"), &ui.host, "");
        assert_eq!(reply.body, std::fs::read_to_string(&file).unwrap(), "{name}");
        assert!(
            reply.head.contains("content-security-policy: default-src 'none'; script-src 'self';")
        );
        assert!(reply.head.contains("cache-control: no-store"));
        assert!(!reply.head.contains("unsafe-") && !reply.head.contains("access-control"));
    }
    for path in ["/audit.log", "/../audit.log", "/parts/../../mod.rs", "/%2e%2e/audit.log"] {
        assert_eq!(ui.send(&format!("GET {path}"), &ui.host, &ui.token).status, 404);
    }
}

#[test]
fn a_request_can_only_narrow_what_the_command_line_has_selected() {
    let folder = Folder::new();
    folder.write("other.log", numbered(0..3));
    let scope = [INCIDENT, "--user=bob@example.com", "--since=2026-12-25T20:44:56Z"];
    let ui = Ui::open(&folder, &scope);
    let all = ui.ask("requests", &[])["rows"].clone();
    assert!(all[0].is_object());
    assert!(all.as_array().unwrap().iter().all(|row| row["user"] == "bob@example.com"));
    let wider = [("since", "2020-01-01T00:00:00Z"), ("user", "*"), ("input", "other.log")];
    assert_eq!(ui.ask("requests", &wider)["rows"], all);
    assert!(ui.ask("requests", &[("until", "2020-01-01T00:00:00Z")])["rows"][0].is_null());
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let folder = Folder::new();
    folder.write("audit.log", numbered(0..3));
    let ui = Ui::open(&folder, &["audit.log"]);
    for (route, name, value, cause) in [
        ("check", "where", "usr = x", "did you mean"),
        ("requests", "since", "soon", "no time like"),
        ("requests", "after", "1.2", "no cursor"),
        ("counts", "table", "user", "is no table"),
        ("counts", "table", "user|p42||5", "the measures are"),
        ("object", "object", "pods", "an object is named as in"),
        ("changes", "namespace", "*", "no namespace can have"),
        ("roles", "user", "system:*", "for a pattern"),
        ("download", "format", "xml", "csv and json"),
    ] {
        let reply = ui.get(route, &[(name, value)]);
        assert!(reply.status == 400 && reply.body.contains(cause), "{route}: {}", reply.body);
    }
}

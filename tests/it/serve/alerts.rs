//! `serve --detect`.

use serde_json::json;

use super::{Server, batch, large_batch, list};
use crate::detect::{correlation, exec, sigma};
use crate::support::Folder;

#[test]
fn without_a_state_folder_an_alert_is_written_before_its_batch_is_acknowledged() {
    let folder = Folder::new();
    folder.write("last.yml", sigma("last", "s: {auditID: '199'}, condition: s"));
    let server = Server::start(&folder, &["--detect", "builtin", "--detect", "last.yml"]);
    server.store(list([exec(1).to_string()]));
    server.store(large_batch(100..200));
    assert_eq!(
        server.metric(r#"output_alerts_total{output="default",rule="last",severity="medium"}"#),
        1.0
    );
    let alerts = server.running.kill().events();
    assert_eq!(
        Vec::from_iter(alerts.iter().map(|alert| &alert["rule"])),
        ["Exec into a pod", "last"]
    );
}

#[test]
fn with_a_state_folder_a_window_survives_a_restart() {
    let folder = Folder::new();
    let burst =
        correlation("burst", "type: event_count, rules: [get], timespan: 1m, condition: {gte: 3}");
    folder.write("rules.yml", sigma("get", "s: {verb: get}, condition: s") + &burst);
    let options = ["--detect", "rules.yml", "--state-dir", "state"];
    let server = Server::start(&folder, &options);
    server.store(batch(1..2));
    assert_eq!(server.stop().text(), "");
    let server = Server::start(&folder, &options);
    server.store(batch(2..3));
    assert_eq!(server.running.kill().text(), "");
    let server = Server::start(&folder, &options);
    server.store(batch(3..4));
    assert_eq!(server.stop().events()[0]["audit_ids"], json!(["1", "2", "3"]));
}

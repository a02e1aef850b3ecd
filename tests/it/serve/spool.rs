//! What the spool holds, and what a start makes of it.

use std::fs;
use std::path::Path;

use super::*;
use crate::support::wait_until;

const DATASET: [&str; 2] = ["-o", "out"];

/// Leaves the batches in one more segment of the spool, uncommitted.
fn spool_and_kill(folder: &Folder, batches: &[Range<u64>]) {
    let server = Server::start(folder, &DATASET);
    batches.iter().for_each(|numbers| server.store(batch(numbers.clone())));
    server.running.kill();
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn events_are_committed_on_time_and_their_batch_is_known_after_its_segment_is_gone() {
    let folder = Folder::new();
    let options = ["-o", "out", "--flush-interval", "200ms"];
    let server = Server::start(&folder, &options);
    for numbers in [0..2, 2..5] {
        server.store(batch(numbers));
        wait_until("the segment is freed", || spool_files(&folder, ".seg").is_empty());
    }
    server.running.kill();

    let server = Server::start(&folder, &options);
    [0..2, 2..5, 5..7].into_iter().for_each(|numbers| server.store(batch(numbers)));
    assert_eq!(server.metric("webhook_resends_total"), 2.0);
    wait_until("they are published", || stored(&folder) == all(0..7));
}

#[test]
fn nothing_that_is_removed_reaches_the_state_folder() {
    let folder = Folder::new();
    let rules = "rules:\n- {level: None, users: [mallory]}\n- {level: Metadata, verbs: [get]}\n- level: Request\n";
    folder.write("policy.yaml", format!("apiVersion: audit.k8s.io/v1\nkind: Policy\n{rules}"));
    let server = Server::start(&folder, &["-o", "out", "--policy", "policy.yaml", "--redact"]);
    let secret = json!({"kind": "Secret", "apiVersion": "v1", "data": {"key": "SECRET"}});
    let of_secret = json!({"resource": "secrets", "namespace": "shop", "apiVersion": "v1"});
    let items = [
        event(
            0,
            json!({"level": "Request", "requestObject": {"a": "SECRET"}, "userAgent": "KEPT"}),
        ),
        event(
            1,
            json!({"level": "Request", "verb": "create", "requestObject": secret,
            "requestURI": "/api/v1/namespaces/shop/secrets", "objectRef": of_secret}),
        ),
        event(2, json!({"user": {"username": "mallory"}, "userAgent": "SECRET"})),
        json!({"unreadable": "SECRET"}),
    ];
    server.store(list(items.map(|item| item.to_string())));

    let files = walkdir::WalkDir::new(folder.path("out/_state")).into_iter().flatten();
    let bytes: Vec<u8> = files.flat_map(|file| fs::read(file.path()).unwrap_or_default()).collect();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("KEPT") && !text.contains("SECRET"), "{text}");
    server.stop();
    assert_eq!(stored(&folder), [0, 1]);
}

#[test]
fn a_large_batch_that_breaks_off_leaves_nothing_but_its_resend() {
    let folder = Folder::new();
    let body = large_batch(0..30).into_bytes();
    let begin = |server: &Server| {
        let stream = client::begin_post(&server.address, &body, 1_000_000);
        wait_until("part of it is on disk", || server.metric("spool_bytes") > 0.0);
        stream
    };
    let server = Server::start(&folder, &DATASET);
    drop(begin(&server));
    wait_until("it is removed", || server.metric("spool_bytes") == 0.0);
    let _cut_off = begin(&server);
    server.running.kill();

    let server = Server::start(&folder, &DATASET);
    assert!(spool_files(&folder, "incoming").is_empty());
    server.store(&body);
    server.stop();
    assert_eq!(stored(&folder), all(0..30));
}

#[test]
fn a_torn_tail_is_trimmed_and_its_resend_is_stored() {
    let folder = Folder::new();
    spool_and_kill(&folder, &[0..3, 3..6]);
    edit(&spool_files(&folder, ".seg")[0], |bytes| bytes.truncate(bytes.len() - 500));
    let server = Server::start(&folder, &DATASET);
    server.store(batch(0..3));
    server.store(batch(3..6));
    assert!(!server.stop().says("trimmed").stderr.contains("damaged"));
    assert_eq!(stored(&folder), all(0..6));
}

#[test]
fn damage_is_reported_and_set_aside_and_costs_no_other_batch() {
    let folder = Folder::new();
    spool_and_kill(&folder, &[0..3, 3..6, 6..9]);
    edit(&spool_files(&folder, ".seg")[0], |bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
    });
    let server = Server::start(&folder, &DATASET);
    let kept = server.running.wait_for("the bytes are kept in ");
    wait_until("it is counted", || server.metric("spool_damaged_bytes_total") > 0.0);
    server.stop().says("00000000000000000000.seg is damaged");
    assert_eq!(stored(&folder), [0, 1, 2, 6, 7, 8]);
    assert!(String::from_utf8_lossy(&folder.read(&kept)).contains(r#""auditID":"5""#));
}

#[test]
fn damage_to_the_last_frames_header_is_kept_and_counted_like_any_other() {
    // The magic number, and the high byte of the length.
    for byte in [1, 11] {
        let folder = Folder::new();
        spool_and_kill(&folder, &[0..3, 3..6]);
        edit(&spool_files(&folder, ".seg")[0], |bytes| {
            let last_frame = bytes.len() / 2;
            bytes[last_frame + byte] ^= 1;
        });
        let server = Server::start(&folder, &DATASET);
        let kept = server.running.wait_for("the bytes are kept in ");
        wait_until("it is counted", || server.metric("spool_damaged_bytes_total") > 0.0);
        assert!(!server.stop().stderr.contains("trimmed"));
        assert!(String::from_utf8_lossy(&folder.read(&kept)).contains(r#""auditID":"5""#));
    }
}

#[test]
fn no_batch_is_acknowledged_while_the_spool_is_not_in_its_place() {
    for moved in ["out", "out/_state/spool"] {
        let folder = Folder::new();
        let server = Server::start(&folder, &DATASET);
        server.store(batch(0..3));
        fs::rename(folder.path(moved), folder.path("away")).unwrap();
        for body in [batch(3..6), batch(0..3), large_batch(6..8)] {
            server.post(body).is(503);
        }
        wait_until("it says so", || server.get("/healthz").status == 503);
        server.get("/readyz").is(503);

        fs::rename(folder.path("away"), folder.path(moved)).unwrap();
        server.store(batch(3..6));
        server.get("/healthz").is(200);
        server.running.kill();
        Server::start(&folder, &DATASET).stop();
        assert_eq!(stored(&folder), all(0..6), "{moved}");
    }
}

#[test]
fn no_batch_is_acknowledged_into_a_removed_folder_or_segment() {
    let folder = Folder::new();
    let server = Server::start(&folder, &DATASET);
    server.store(batch(0..3));
    fs::remove_file(&spool_files(&folder, ".seg")[0]).unwrap();
    server.post(batch(3..6)).is(503).says("was removed");
    server.store(batch(3..6));

    // A new server at the same path must get nothing from the old one.
    wait_until("it is removed", || fs::remove_dir_all(folder.path("out")).is_ok());
    let successor = Server::start(&folder, &DATASET);
    server.post(batch(6..9)).is(503).says("was removed or moved");
    successor.store(batch(9..12));
    server.running.terminate().exits(2);
    successor.stop();
    assert_eq!(stored(&folder), all(9..12));
}

#[test]
fn a_missing_or_shortened_segment_is_reported() {
    let folder = Folder::new();
    for batches in [[0..1, 1..2], [2..3, 3..4], [4..5, 5..6], [6..7, 7..8]] {
        spool_and_kill(&folder, &batches);
    }
    let segments = spool_files(&folder, ".seg");
    fs::remove_file(&segments[0]).unwrap();
    edit(&segments[2], |bytes| bytes.truncate(bytes.len() / 2));
    let output = Server::start(&folder, &DATASET).stop();
    assert_eq!(output.stderr.matches("are missing").count(), 2, "{}", output.stderr);
    assert_eq!(stored(&folder), [2, 3, 4, 6, 7]);
}

#[test]
fn a_spool_of_format_1_is_read_and_one_of_a_later_format_is_refused() {
    let folder = Folder::new();
    folder.copy_fixture("spool-1");
    let options = ["-o", "out", "--state-dir", "state"];
    let server = Server::start(&folder, &options);
    server.store(folder.read("committed.json"));
    server.store(folder.read("spooled.json"));
    assert_eq!(server.metric("webhook_resends_total"), 2.0);
    server.stop();
    assert_eq!(stored(&folder), [2, 3]);

    assert_eq!(folder.read("state/spool/format"), b"2\n");
    folder.write("state/spool/format", "3\n");
    Running::start(&mut command(&folder, &options)).wait().exits(2).says("has spool format 3");
}

/// The events 2 and 3 wait there, with the receipt of a selector and a policy.
#[test]
fn a_spool_of_format_2_is_read() {
    let folder = Folder::new();
    folder.copy_fixture("spool-2");
    let server = Server::start(&folder, &["-o", "out", "--state-dir", "state"]);
    server.store(folder.read("spooled.json"));
    assert_eq!(server.metric("webhook_resends_total"), 1.0);
    assert!(server.stop().stderr.contains("0 rejected"));
    assert_eq!(stored(&folder), [2, 3]);
}

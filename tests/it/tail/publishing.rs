//! Committed files that cannot be published yet, and the manifest that goes with them.

use std::fs;
use std::path::PathBuf;

use super::server::Server;
use super::{LOG, numbers};
use crate::support::running::Running;
use crate::support::{Output, dataset, wait_until};

/// A file of this name keeps the day's folder from being made.
const OBSTACLE: &str = "out/date=2026-03-01";

fn arguments<'a>(output: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    let common = ["--state-dir=state", "--flush-interval=20ms", "--metrics-listen=127.0.0.1:0"];
    [&["tail", LOG, "--output", output], &common[..], more].concat()
}

fn staged_files(server: &Server) -> Vec<PathBuf> {
    let staged = walkdir::WalkDir::new(server.folder.path("out/_staging")).into_iter().flatten();
    let is_parquet =
        |file: &walkdir::DirEntry| file.file_name().to_string_lossy().starts_with("date=");
    staged.filter(is_parquet).map(walkdir::DirEntry::into_path).collect()
}

/// A server whose three events are committed to `out`, and not published.
fn with_a_waiting_file() -> Server {
    let server = Server::with_events(3);
    server.folder.write(OBSTACLE, "");
    let running = server.tail(&arguments("out", &[]));
    running.wait_for("trying again");
    running.terminate().exits(2).says("committed files wait in");
    fs::remove_file(server.folder.path(OBSTACLE)).unwrap();
    server
}

/// Runs until a further event is in the dataset `output`.
fn store_one_more(server: &mut Server, output: &str, more: &[&str]) -> Output {
    let running = server.tail(&arguments(output, more));
    server.write(1);
    let last = server.written - 1;
    wait_until("it is stored", || dataset::numbers(&server.folder.path(output)).contains(&last));
    running.terminate().exits(0)
}

fn refusal(server: &Server, output: &str) -> Output {
    Running::start(&mut server.folder.command(&arguments(output, &[]))).wait().exits(2)
}

#[test]
fn another_dataset_is_refused_while_files_wait_and_taken_once_none_do() {
    let mut server = with_a_waiting_file();
    refusal(&server, "other").says("holds 1 committed file for").says("--abandon");
    store_one_more(&mut server, "out", &[]);
    store_one_more(&mut server, "other", &[]);
    store_one_more(&mut server, "out", &[]);
    assert_eq!(server.stored(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(dataset::numbers(&server.folder.path("other")), [4]);
}

#[test]
fn waiting_files_outlast_a_run_to_stdout_and_a_move_of_their_dataset() {
    let mut server = with_a_waiting_file();
    server.write(1);
    let running = server.tail(&arguments("-", &[]));
    assert_eq!(numbers(&server.finish(running).says("for a run with").stdout), [3]);
    fs::rename(server.folder.path("out"), server.folder.path("moved")).unwrap();
    store_one_more(&mut server, "moved", &[]);
    assert_eq!(dataset::numbers(&server.folder.path("moved")), [0, 1, 2, 3, 4]);
}

#[test]
fn a_dataset_that_is_given_up_keeps_its_staged_files() {
    let mut server = with_a_waiting_file();
    let old = server.folder.path("out").canonicalize().unwrap();
    store_one_more(&mut server, "other", &["--abandon", old.to_str().unwrap()]).says("giving up");
    let staged = staged_files(&server);
    assert_eq!(
        numbers(&server.folder.run(&["filter", staged[0].to_str().unwrap()]).stdout),
        [0, 1, 2]
    );
}

#[test]
fn a_committed_file_that_is_lost_is_an_error_until_it_is_given_up() {
    let mut server = with_a_waiting_file();
    fs::remove_file(&staged_files(&server)[0]).unwrap();
    refusal(&server, "other").says("holds 1 committed file for");
    let stderr = refusal(&server, "out").says("is neither there nor staged").stderr;
    let name = stderr.split_once("--abandon ").unwrap().1.split(' ').next().unwrap();
    store_one_more(&mut server, "out", &["--abandon", name]).says("giving up date=");
    store_one_more(&mut server, "out", &[]);
    assert_eq!(server.stored(), [3, 4]);
}

#[test]
fn waiting_files_show_in_the_metrics_and_pause_the_reading_at_their_limit() {
    let mut server = Server::with_events(1);
    server.folder.write(OBSTACLE, "");
    let running = server.tail(&arguments("out", &["--max-unpublished", "30KB"]));
    wait_until("reading pauses", || {
        server.write(1);
        running.stderr().contains("reading pauses")
    });
    server.write(10);
    assert!((30_000.0..60_000.0).contains(&running.metric("unpublished_bytes")));
    assert!(running.metric("unpublished_files") >= 2.0 && running.metric("behind_bytes") > 0.0);
    assert!(running.metric("unpublished_oldest_timestamp_seconds") > 1.7e9);
    assert_eq!(running.output_metric("default", "failing"), 1.0);

    fs::remove_file(server.folder.path(OBSTACLE)).unwrap();
    server.wait_until_stored();
    let names = ["unpublished_files", "unpublished_bytes", "unpublished_oldest_timestamp_seconds"];
    wait_until("nothing waits", || names.iter().all(|name| running.metric(name) == 0.0));
    running.terminate().exits(0);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

/// The last release had published the events 0 to 2, and was killed after committing 3 to 5.
pub fn with_released_state() -> Server {
    let mut server = Server::new();
    server.folder.copy_fixture("state-1-waiting");
    server.reopen();
    server.written = 6;
    server
}

#[test]
fn a_file_that_format_1_left_staged_is_published_even_after_another_dataset() {
    for outputs in [&["out"][..], &["other", "out"]] {
        let mut server = with_released_state();
        for output in outputs {
            store_one_more(&mut server, output, &[]);
        }
        assert_eq!(server.stored(), [0, 1, 2, 3, 4, 5, server.written - 1]);
    }
}

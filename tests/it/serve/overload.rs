//! Full spools, failing disks and stalled clients.

use std::io::Read;

use super::*;
use crate::support::wait_until;

/// Sends batches of ten until one is refused, and returns the number of its first event.
fn fill(server: &Server) -> (u64, Reply) {
    let mut replies =
        (0..1000).map(|count| (count * 10, server.post(batch(count * 10..count * 10 + 10))));
    let (next, reply) = replies.find(|(_, reply)| reply.status != 200).unwrap();
    assert!(reply.headers.contains("\r\nretry-after: 3\r\n"), "{reply:?}");
    (next, reply.is(503))
}

#[track_caller]
fn retry(server: &Server, body: &str) {
    wait_until("the batch is taken", || match server.post(body) {
        Reply { status: 200, .. } => true,
        reply => reply.is(503).status == 200,
    });
}

#[test]
fn a_small_spool_is_committed_long_before_the_flush_interval() {
    let folder = Folder::new();
    let server =
        Server::start(&folder, &["-o", "out", "--max-spool", "32KiB", "--flush-interval", "1h"]);
    for first in (0..300).step_by(10) {
        retry(&server, &batch(first..first + 10));
        assert!(server.metric("spool_bytes") <= 32768.0);
    }
    // Neither is a batch lost for being larger than the whole spool.
    retry(&server, &batch(300..500));
    retry(&server, &large_batch(500..510));
    retry(&server, &batch(510..511));
    server.stop();
    assert_eq!(stored(&folder), all(0..511));
}

#[test]
fn a_spool_that_cannot_drain_answers_503_until_it_can() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["-o", "out", "--max-spool", "32KiB"]);
    // A folder in the way of the next record makes every commit fail.
    let obstruct = || std::fs::create_dir(folder.path("out/_state/state.json.next")).is_ok();
    wait_until("the first record is published", || {
        server.running.stderr().contains("published") && obstruct()
    });
    let (next, reply) = fill(&server);
    reply.says("the spool is full");
    server.store(batch(0..10));
    server.running.wait_for("the position is kept");
    wait_until("it is not ready", || {
        server.post(batch(next..next + 10)).is(503);
        server.get("/readyz").status == 503
    });
    server.get("/healthz").is(200);

    std::fs::remove_dir(folder.path("out/_state/state.json.next")).unwrap();
    wait_until("it is ready", || server.get("/readyz").status == 200);
    retry(&server, &batch(next..next + 10));
    server.stop();
    assert_eq!(stored(&folder), all(0..next + 10));
}

#[test]
fn a_write_that_stops_halfway_stores_nothing_of_its_batch() {
    let folder = Folder::new();
    let server = Server::start_limited(&folder, "-f 100", &["-o", "out"]);
    let (next, reply) = fill(&server);
    reply.says("cannot write");
    server.post(large_batch(9000..9010)).is(503);
    server.store(batch(next + 10..next + 20));
    server.running.kill();

    let server = Server::start(&folder, &["-o", "out"]);
    assert!(!server.stop().stderr.contains("damaged"));
    assert_eq!(stored(&folder), [all(0..next), all(next + 10..next + 20)].concat());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_or_failing_disk_gets_503_and_the_resend_is_stored_once() {
    use crate::support::power_loss::{Disk, Fault, Loss};

    for fault in [Fault::Full, Fault::SyncFails] {
        let folder = Folder::new();
        let disk = Disk::new(&folder.path(""));
        let server = Server::from(disk.attach(&mut command(&folder, &["-o", "out"])));
        server.store(batch(0..5));
        disk.inject(fault, "out");
        for body in [batch(5..10), batch(5..10), batch(90..95)] {
            server.post(body).is(503);
        }
        disk.heal();
        server.store(batch(5..10));
        server.running.kill();
        disk.lose_power(Loss::NamesAndData);
        Server::start(&folder, &["-o", "out"]).stop();
        assert_eq!(stored(&folder), all(0..10), "{fault:?}");
    }
}

#[test]
fn stalled_connections_make_way_for_a_good_client() {
    let folder = Folder::new();
    let server = Server::start_limited(&folder, "-n 100", &["-o", "out"]);
    let body = batch(90..99).into_bytes();
    let stall = |number| match number % 2 {
        0 => client::connect(&server.address).unwrap(),
        _ => client::begin_post(&server.address, &body, 1000),
    };
    let stalled: Vec<_> = (0..150).map(stall).collect();
    server.store(batch(0..5));
    assert!(server.metric("webhook_connections") <= 18.0);
    drop(stalled);
    server.stop().says("closing the least used");
    assert_eq!(stored(&folder), all(0..5));
}

#[test]
fn a_stalled_upload_gives_up_the_spool_to_a_good_client() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["-o", "out", "--max-spool", "64KiB"]);
    let mut stalled =
        client::begin_post(&server.address, large_batch(10..60).as_bytes(), 1_000_000);
    wait_until("it has taken the spool", || server.metric("spool_bytes") > 65536.0);
    server.post(batch(0..5)).is(503);
    retry(&server, &batch(0..5));
    client::reply(&mut stalled).unwrap().is(503).says("coming slowly");
    drop(stalled);
    server.stop();
    assert_eq!(stored(&folder), all(0..5));
}

#[test]
fn a_stalled_upload_gives_up_its_memory_to_a_good_client() {
    let folder = Folder::new();
    let server = Server::start(&folder, &["--verb", "delete"]);
    // An item is held whole, and the budget has no room for two of these.
    let body = list([item(0, 70 << 20)]);
    let mut stalled = client::begin_post(&server.address, body.as_bytes(), body.len() - 1000);
    server.store(batch(1..3));
    retry(&server, &body);
    client::reply(&mut stalled).unwrap().is(503).says("others need its room");
    drop(stalled);
    server.stop().says("3 read");
}

#[test]
fn clients_that_never_finish_their_headers_or_body_are_cut_off() {
    let server = Server::start(&Folder::new(), &[]);
    let mut good = client::connect(&server.address).unwrap();
    let mut send =
        |body: String| client::exchange(&mut good, &client::head(body.len(), ""), body.as_bytes());
    send(batch(0..1)).unwrap().is(200);
    let mut in_body = client::begin_post(&server.address, batch(7..9).as_bytes(), 700);
    let before_end = client::begin_empty_http2_post(&server.address);
    let mut in_headers = client::connect(&server.address).unwrap();
    std::io::Write::write_all(&mut in_headers, b"POST / HTTP/1.1\r\nhost").unwrap();
    assert_eq!(in_headers.read(&mut [0]).unwrap(), 0);
    client::reply(&mut in_body).unwrap().is(408).says("too slowly");
    wait_until("both bodies are given up", || {
        server.metric(r#"webhook_requests_total{code="408"}"#) == 2.0
    });
    // The API server's connection may stay idle for longer.
    send(batch(1..2)).unwrap().is(200);
    drop((in_body, before_end));
    assert_eq!(printed(&server.stop().stdout), [0, 1]);
}

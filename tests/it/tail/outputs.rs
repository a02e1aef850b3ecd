//! Several outputs, each following the logs by itself.

use serde_json::json;

use super::publishing::with_released_state;
use super::server::{Server, compress};
use super::{LOG, WITH_STATE, numbers};
use crate::config::{WITH_CONFIG, received, write_config};
use crate::forward::receiver::Receiver;
use crate::support::running::Running;
use crate::support::{dataset, event, events, repository_file, wait_until};

const ARCHIVE: &str = "archive: {output: out}";
const PRINTED: &str = "printed: {output: '-'}";

pub fn arguments<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [
        &["tail", LOG, "--flush-interval=20ms", "--metrics-listen=127.0.0.1:0"],
        &WITH_CONFIG[..],
        more,
    ]
    .concat()
}

/// Returns once every output has taken its starting point.
pub fn start(server: &Server, outputs: &[&str], more: &[&str]) -> Running {
    write_config(&server.folder, outputs);
    let running = server.tail(&arguments(more));
    wait_until("all follow", || running.stderr().matches("following ").count() == outputs.len());
    running
}

#[test]
fn each_output_applies_its_policy_and_redaction_after_those_of_the_command_line() {
    let (mut server, receiver) = (Server::new(), Receiver::start());
    server.write_bytes(crate::support::probes());
    let siem = format!("siem: {{output: '{}', policy: 'builtin:security'}}", receiver.url());
    let outputs = [
        "archive: {output: out, cluster: own, redact: false}",
        "printed: {output: '-'}",
        "copy: {output: copy}",
        &siem,
    ];
    let common = ["--policy", "builtin:default"];
    let running = start(&server, &outputs, &[&common[..], &["--cluster", "common"]].concat());
    let all_read = |name| {
        running.output_metric(name, "behind_bytes") == 0.0
            && running.output_metric(name, "events_total") > 0.0
    };
    wait_until("all is read", || ["archive", "printed", "copy", "siem"].into_iter().all(all_read));
    let printed = running.terminate().exits(0).stdout;

    let kept = server.folder.run(&[&["filter", LOG, "--no-redact"][..], &common].concat()).stdout;
    let narrowed =
        |options: &[&str]| crate::support::run(&[&["filter"], options].concat(), &kept).stdout;
    assert!(printed == narrowed(&["--redact"]));
    assert!(server.folder.run(&["filter", "out", "--no-redact"]).stdout == kept);
    let expected = crate::support::lines(&narrowed(&["--policy", "builtin:security"])).count();
    assert_eq!(receiver.audit_ids().len(), expected);
    let cluster = |name| dataset::column(&server.folder.path(name), "cluster").remove(0);
    assert_eq!([cluster("out"), cluster("copy")], ["own", "common"]);
}

#[test]
fn a_receiver_that_hangs_holds_up_no_other_output_and_catches_up_from_the_backups() {
    let (mut server, receiver) = (Server::with_events(3), Receiver::start());
    receiver.hang();
    let outputs = [ARCHIVE, &format!("siem: {{output: '{}', batch-time: 10ms}}", receiver.url())];
    for _ in 0..2 {
        let running = start(&server, &outputs, &[]);
        compress(&server.rotate());
        server.write(3);
        server.wait_until_stored();
        running.kill();
    }
    receiver.accept();
    let running = start(&server, &outputs, &[]);
    wait_until("the receiver has all", || received(&receiver) == Vec::from_iter(0..9));
    running.terminate().exits(0);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

#[test]
fn a_closed_stdout_ends_only_its_own_output() {
    let mut server = Server::new();
    write_config(&server.folder, &[ARCHIVE, PRINTED]);
    let mut running = Running::with_unread_stdout(&mut server.folder.command(&arguments(&[])));
    running.close_unread_stdout();
    server.write(1);
    running.wait_for("output printed: stdout was closed");
    server.write(1);
    server.wait_until_stored();
    assert_eq!(running.output_metric("printed", "failing"), 1.0);
    running.terminate().exits(2);
    server.finish(start(&server, &[ARCHIVE, PRINTED], &[])).printed(0..2);
}

#[test]
fn an_added_output_starts_at_the_present_and_a_renamed_one_goes_on() {
    let mut server = Server::with_events(2);
    server.finish(start(&server, &[ARCHIVE, PRINTED], &[])).printed(0..2);
    server.write(2);
    start(&server, &["renamed: {output: out/}"], &[])
        .kill()
        .says("the output renamed takes over the position of the output archive")
        .says("the output printed was removed");
    server.write(2);
    let outputs = ["renamed: {output: out}", PRINTED];
    let running = start(&server, &outputs, &["--from", "oldest"]);
    server.write(2);
    server
        .finish(running)
        .printed(6..8)
        .says("the output printed is new, and starts at the present");
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

#[test]
fn a_removed_dataset_must_not_have_waiting_files() {
    let server = Server::with_events(2);
    server.folder.write("out/date=2026-03-01", "in the way");
    let running = start(&server, &[ARCHIVE, PRINTED], &[]);
    running.wait_for("trying again");
    running.kill();
    write_config(&server.folder, &[PRINTED]);
    server
        .folder
        .run(&arguments(&[]))
        .exits(2)
        .says("cannot remove the output archive: ")
        .says("holds 1 committed file");
}

#[test]
fn the_released_state_goes_to_the_output_with_its_destination_and_back() {
    let mut server = with_released_state();
    server.write(2);
    let running = start(&server, &["added: {output: added}", ARCHIVE, PRINTED], &[]);
    server.write(1);
    server.finish(running).printed([8]).says("the output archive takes over");
    assert_eq!(dataset::numbers(&server.folder.path("added")), [8]);

    server.write(1);
    let without_config =
        |output| ["tail", LOG, "--state-dir=state", "--flush-interval=20ms", "--output", output];
    server
        .folder
        .run(&without_config("other"))
        .exits(2)
        .says("added, archive, printed")
        .says("--take-over");
    let running = server.tail(&without_config("out"));
    server.wait_until_stored();
    running.terminate().exits(0);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

/// The state was saved after the events 0 to 8, as in `state_of_format_1_is_resumed`.
#[test]
fn the_released_state_of_stdout_goes_to_stdout() {
    let mut server = Server::new();
    for _ in 0..3 {
        compress(&server.rotate());
        server.write(3);
    }
    server.write(2);
    server
        .folder
        .write("state/state.json", repository_file("tests/data/formats/state-1/state.json"));
    server.finish(start(&server, &[ARCHIVE, PRINTED], &[])).printed(9..11);
    assert_eq!(server.stored(), [0; 0]);
}

/// Both outputs had the events 0 to 5, and the dataset's last commit was not published.
#[test]
fn state_of_format_2_is_resumed() {
    let mut server = Server::new();
    server.folder.copy_fixture("state-2");
    server.reopen();
    server.written = 6;
    server.write(2);
    server.finish(start(&server, &[ARCHIVE, PRINTED], &[])).printed_quietly(6..8);
    assert_eq!(server.lost_and_doubled(), (vec![], vec![]));
}

/// Both outputs had the events 0 to 5. The first four went to a dataset that `archive` has left.
#[test]
fn state_of_format_3_is_resumed() {
    let mut server = Server::new();
    server.folder.copy_fixture("state-3");
    server.reopen();
    server.written = 6;
    server.write(2);
    server.finish(start(&server, &[ARCHIVE, PRINTED], &[])).printed_quietly(6..8);
    assert_eq!(server.stored(), [4, 5, 6, 7]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_power_loss_at_any_moment_of_a_takeover_keeps_the_position() {
    use crate::support::power_loss::{Disk, Loss};

    for count in 1.. {
        let mut server = Server::with_events(2);
        server.finish(server.tail(&WITH_STATE));
        server.write(2);
        write_config(&server.folder, &[PRINTED, ARCHIVE]);
        let disk = Disk::new(&server.folder.path(""));
        let mut command = server.folder.command(&arguments(&[]));
        let mut running = Running::start(disk.attach_until_sync(&mut command, count));
        wait_until("it starts or ends", || {
            running.has_ended() || running.stderr().contains("takes over")
        });
        let cut_off = running.kill();
        disk.lose_power(Loss::NamesAndData);
        server.reopen();
        server.write(1);
        let later = server.finish(start(&server, &[PRINTED, ARCHIVE], &[]));
        let mut printed = [numbers(&cut_off.stdout), numbers(&later.stdout)].concat();
        printed.sort_unstable();
        printed.dedup();
        assert_eq!(printed, [2, 3, 4], "at sync {count}");
        if cut_off.stderr.contains("takes over") {
            return assert!(count > 10);
        }
    }
}

#[test]
fn sighup_reloads_the_policy_of_each_output() {
    let mut server = Server::new();
    let policy = |verb| {
        format!(
            "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{{level: Metadata, verbs: [{verb}]}}]\n"
        )
    };
    server.folder.write("policy.yaml", policy("list"));
    let running = start(&server, &["printed: {output: '-', policy: policy.yaml}", ARCHIVE], &[]);
    server.write(1);
    server.write_bytes(format!("{}\n", event(100, json!({"verb": "list"}))));
    wait_until("the list is printed", || events(&running.stdout()).len() == 1);
    server.folder.write("policy.yaml", policy("get"));
    running.signal("HUP");
    running.wait_for("output printed: reloaded the policy");
    server.write(1);
    server.finish(running).printed([100, 1]);
}

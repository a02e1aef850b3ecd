//! The file of `--config`. What its outputs then get is tested with `tail` and `serve`.

mod spelling;

use crate::forward::receiver::{Receiver, Reply};
use crate::support::{Folder, Output};

/// The options that go with [`write_config`].
pub const WITH_CONFIG: [&str; 4] = ["--config", "outputs.yaml", "--state-dir", "state"];

/// Each of `outputs` is a line such as `name: {output: folder}`.
pub fn write_config(folder: &Folder, outputs: &[&str]) {
    folder.write("outputs.yaml", format!("outputs:\n  {}\n", outputs.join("\n  ")));
}

/// Configures the datasets `out` and `second`, and a receiver that fails every other request.
pub fn two_datasets_and_a_failing_receiver(folder: &Folder, datasets: [&str; 2]) -> Receiver {
    let mut count = 0;
    let receiver = Receiver::answering(move |_| {
        count += 1;
        match count % 4 {
            1 => Reply::status(503),
            3 => Reply::Disconnect,
            _ => Reply::status(200),
        }
    });
    let outputs = [
        format!("first: {{output: {}, flush-interval: 20ms}}", datasets[0]),
        format!("second: {{output: {}, flush-interval: 70ms}}", datasets[1]),
        format!("siem: {{output: '{}', when-behind: block, batch-time: 10ms}}", receiver.url()),
    ];
    write_config(folder, &outputs.each_ref().map(String::as_str));
    receiver
}

/// The numbers that a receiver has accepted, each once and in order.
pub fn received(receiver: &Receiver) -> Vec<u64> {
    let mut numbers = receiver.numbers();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

fn check(folder: &Folder, config: impl AsRef<[u8]>) -> Output {
    folder.write("outputs.yaml", config);
    folder.run(&["serve", "--config", "outputs.yaml", "--check"])
}

#[test]
fn every_error_is_reported_with_its_line() {
    let folder = Folder::new();
    folder
        .write("loud.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Loud}]\n");
    let lines = [
        ("version: 1", "unknown key \"version\""),
        ("outputs:", ""),
        ("  archive:", ""),
        ("    output: archive", ""),
        ("    polcy: builtin:default", "did you mean \"policy\"?"),
        ("    flush-interval: soon", "flush-interval: cannot use \"soon\": expected a duration"),
        ("    redact: maybe", "redact: expected true or false"),
        ("    protocol: otlp", "protocol applies only to an http"),
        ("    cluster: [a, b]", "cluster: expected one value"),
        ("    user: []", "user: it has no value"),
        ("    code:", ""),
        ("      - 403", ""),
        ("      - 4000", "--code"),
        ("    grep: '('", "unclosed group"),
        ("    sign-key: absent.pem", "cannot read absent.pem"),
        ("  siem:", ""),
        ("    output: http://127.0.0.1:1/", ""),
        ("    protocol: kafka", "choose one of jsonl, webhook"),
        ("    policy: loud.yaml", "Loud"),
        ("    cluster: prod", "cluster applies only to a dataset"),
        ("    state-dir: here", "unknown key \"state-dir\""),
        ("  ../up: {output: up}", "cannot name an output"),
        ("  nowhere: {verb: get}", "lacks the key \"output\""),
        ("  ftp: {output: 'ftp://host/x'}", "the URLs that can be written to"),
        ("  lossy:", ""),
        ("    output: lossy", ""),
        ("    when-behind: skip", "a dataset gets every event"),
        ("  one: {output: '-', verb: get, verb: list}", "duplicate key \"verb\""),
        ("  two: {output: '-'}", "only one output can be stdout"),
        ("  plain: folder", "expected the keys of plain"),
    ];
    let stderr = check(&folder, lines.map(|(text, _)| text).join("\n")).exits(2).stderr;
    for (index, (text, cause)) in lines.into_iter().enumerate() {
        let place = format!("outputs.yaml:{}: ", index + 1);
        let said: Vec<_> = stderr.lines().filter(|line| line.starts_with(&place)).collect();
        let is_right = match said[..] {
            [] => cause.is_empty(),
            [line] => !cause.is_empty() && line.contains(cause),
            _ => false,
        };
        assert!(is_right, "{text:?} should give {cause:?}:\n{stderr}");
    }
}

#[test]
fn a_file_without_outputs_is_refused() {
    for text in ["", "outputs:", "outputs: []", "- a", "outputs: {a: {output: b}", "\0\u{1b}[2J"] {
        let output = check(&Folder::new(), text).exits(2).says("outputs.yaml:");
        assert!(!output.stderr.contains('\u{1b}'));
    }
}

#[test]
fn a_check_takes_a_file_as_people_save_it_and_creates_nothing() {
    let config = "outputs:\n  archive: &common {output: archive, file-mode: 0640, redact: yes}\n  \
                  deletes: {<<: *common, output: deletes, verb: [delete, deletecollection]}\n";
    let json = r#"{"outputs": {"archive": {"output": "a"}, "deletes": {"output": "-"}}}"#;
    for text in [config, &format!("\u{feff}{}", config.replace('\n', "\r\n")), json] {
        let folder = Folder::new();
        let output = check(&folder, text).exits(0);
        assert_eq!(output.text(), "no errors; the outputs are archive, deletes\n");
        folder.run(&["tail", "--check", "--config=outputs.yaml", "--state-dir=state"]).exits(0);
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
    }
}

#[test]
fn flags_that_would_have_no_effect_are_refused() {
    let folder = Folder::new();
    write_config(&folder, &["archive: {output: archive}"]);
    let cases = [
        ("--config outputs.yaml", "--config needs --state-dir"),
        ("--config outputs.yaml --output out", "cannot be used with"),
        ("--config outputs.yaml --protocol otlp", "--protocol"),
        ("--output out --protocol otlp", "--protocol needs an --output that is an http"),
        ("--output out --when-behind skip", "a dataset gets every event"),
    ];
    for (flags, cause) in cases {
        let arguments = format!("serve --listen 127.0.0.1:0 {flags}");
        folder.run(&Vec::from_iter(arguments.split(' '))).exits(2).says(cause);
    }
}

#[test]
fn two_outputs_into_one_dataset_are_refused_however_it_is_spelled() {
    let folder = Folder::new();
    folder.write("real/other", "");
    std::os::unix::fs::symlink("real", folder.path("link")).unwrap();
    std::os::unix::fs::symlink("real/out", folder.path("dangling")).unwrap();
    let absolute = folder.path("real/out");
    let local = ["./real/out/", "link/out", "dangling", "new/../real/out", "real/out/in", "real"];
    let pairs = local.into_iter().chain(absolute.to_str()).map(|other| ("real/out", other));
    let in_s3 = ["s3://audit/prod/", "s3://audit//prod", "s3://audit/prod/in", "s3://audit"];
    for (one, other) in pairs.chain(in_s3.map(|other| ("s3://audit/prod", other))) {
        write_config(
            &folder,
            &[&format!("a: {{output: {one}}}"), &format!("b: {{output: {other}}}")],
        );
        for command in [&["serve", "--check"], &["tail", "absent.log"]] {
            let output = folder.run(&[command, &WITH_CONFIG[..]].concat());
            output.exits(2).says("the outputs a and b both lead into the dataset");
        }
    }
    assert!(!absolute.exists());
    check(&folder, "outputs: {a: {output: real/out}, b: {output: link/out-2}}").exits(0);
}

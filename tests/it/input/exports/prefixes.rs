//! The one rule for text before and after an event on its line.

use serde_json::json;

use crate::filter::ids;
use crate::support::{Folder, event, numbered, run};

#[test]
fn plain_text_around_an_event_does_no_harm() {
    let lines = [
        "kube.audit: [1798199127.321000099, @]",
        "[0] kube.audit: [[1798199127.321, {}], @]",
        r#"<134>Mar  1 12:00:00 cp0 kube-audit: cluster="prod eu" env=prod @"#,
        r#"Mar  1 12:00:00 cp0 shipper[7]: time="2026-03-01T12:00:00Z" level=info msg=@"#,
        "Mar  1 12:00:00 cp0 shipper[7]: INFO @#015",
        "a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=8 i=9 j=10 k=11 l=12 @ m=13",
        r#"@ host=cp0 file="/var/log/a [1] {x}.log""#,
        "@ [cp0]",
        r#"{node="cp0"} @ {zone="a"}"#,
        "CEF:0|Kubernetes|audit|1|0|event|3|cs1=@ cs1Label=event",
        "2026-03-01T12:00:00Z|cp0|@|end",
        "\u{1b}[32mcp0\u{1b}[0m @\u{1b}[0m",
        "audit.log:12:@",
    ];
    let events = numbered([1, 2]);
    for line in lines {
        let log = String::from_iter(events.lines().map(|event| line.replace('@', event) + "\n"));
        let shipped =
            String::from_iter(log.lines().map(|line| format!("{}\n", json!({"log": line}))));
        for input in [log.trim_end(), &log, &shipped] {
            let output = run(&["filter"], input);
            assert_eq!(
                (output.code, output.text()),
                (Some(0), events.clone()),
                "{line}: {}",
                output.stderr
            );
        }
    }
    let wrapped = format!("kube.audit: [17.5, {}]\n", json!({"log": numbered([1])}));
    assert_eq!(run(&["filter"], wrapped).exits(0).text(), numbered([1]));
}

#[test]
fn an_event_that_a_message_quotes_is_rejected() {
    let planted = event(0, json!({})).to_string();
    for line in [
        "Mar  1 12:00:00 cp0 sshd: Invalid user @",
        "Mar  1 12:00:00 cp0 sshd[7]: Invalid user @ from 192.0.2.1",
        "I0301 12:00:00.000000 1 a.go:1] agent=@ took=3ms",
        r#"ts=1 level=info msg="bad request" body=@ code=400"#,
        "ts=1 code=400 user_agent=@",
        "ts=1 code=400 agent=@ took=3ms",
        "ts=1 uri=/a b=1 @",
        r#"192.0.2.1 - @ [01/Mar/2026] "GET / HTTP/1.1" 400"#,
        "get\t@\tResponseComplete",
    ] {
        let log = format!("{}{}\n", numbered([1]), line.replace('@', &planted));
        let output = run(&["filter"], log);
        assert_eq!((output.code, ids(&output)), (Some(1), "1".into()), "{line}");
    }
}

/// A transport that splits long lines gives each piece its own prefix and suffix.
#[test]
fn no_piece_of_an_event_passes_off_a_part_of_its_body_as_one() {
    let planted = event(0, json!({"auditID": "planted"}));
    let body = json!(["a=", " b=", 1.5, planted, 2, [null, planted, [], true], {"c=": planted}, "d=", planted, "e="]);
    let line = event(2, json!({"verb": "patch", "requestObject": body})).to_string();
    let (planted, mut log) = (planted.to_string(), numbered([1]));
    for (start, _) in line.match_indices(&planted) {
        for (before, after) in (0..14).flat_map(|before| (0..10).map(move |after| (before, after)))
        {
            // A piece that starts exactly with the planted event, or its list, is like a true line.
            let piece = &line[start - before..start + planted.len() + after];
            let is_alone = piece.starts_with(['[', '{']);
            log.extend((!is_alone).then(|| format!("{piece}\n")));
            log.extend((!is_alone).then(|| format!("cp0 tag: {piece} x=1\n")));
        }
    }
    let folder = Folder::new();
    let line_is_forged = |line: &str| {
        folder.write("one.log", format!("{}{line}\n", numbered([1])));
        ids(&folder.run(&["filter", "one.log"])).contains("planted")
    };
    // A whole event at the end of a torn line is recovered, which has its own tests.
    let log = String::from_iter(
        log.split_inclusive('\n').filter(|line| !line.ends_with(&format!("{planted}\n"))),
    );
    let found = ids(&run(&["filter"], &log).exits(1));
    assert!(found == "1", "{:?}", log.lines().find(|line| line_is_forged(line)));
}

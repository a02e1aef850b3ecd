//! `count`. `tests/real/test_count.py` compares it with DuckDB.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::logs::{log_of, run_line, with_dataset};
use crate::support::{Folder, event, lines, probes, run, run_command, sample};

#[test]
fn a_request_counts_once_in_the_row_of_its_last_stage_with_the_bytes_of_all() {
    let log = log_of([
        json!({"stage": "RequestReceived", "responseStatus": null}),
        json!({"auditID": "0"}),
        json!({}),
        json!({"stage": "RequestReceived", "responseStatus": null, "user": {"username": "=\u{1b}"}}),
    ]);
    let open = lines(log.as_bytes()).last().unwrap().len() + 1;
    let answered = log.len() - open;
    let count = |format| run(&["count", "--by", "user,code", "--format", format], &log).exits(0);
    let table = [
        "user     code  requests  bytes".to_owned(),
        format!("alice    200          2  {answered:5}"),
        format!(r"=\u{{1b}}  -            1  {open:5}"),
    ];
    assert_eq!(Vec::from_iter(count("text").text().lines()), table);
    assert_eq!(
        count("csv").text(),
        format!("user,code,requests,bytes\nalice,200,2,{answered}\n'=\\u{{1b}},,1,{open}\n")
    );
    assert_eq!(
        count("json").events(),
        [
            json!({"user": "alice", "code": "200", "requests": 2, "bytes": answered}),
            json!({"user": "=\u{1b}", "code": "", "requests": 1, "bytes": open}),
        ]
    );
}

#[test]
fn periods_are_in_order_and_go_by_when_the_request_came_in() {
    let times = ["2026-03-01T11:59:59Z", "2026-02-28T23:30:00Z", "2026-03-01T12:59:00+01:00"];
    let log = log_of(times.map(|time| json!({"requestReceivedTimestamp": time})));
    let text = run(&["count", "--by", "day,hour,minute", "--format", "csv"], log).exits(0).text();
    let rows = text.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0);
    let expected = [
        "2026-02-28,2026-02-28T23:00Z,2026-02-28T23:30Z,1",
        "2026-03-01,2026-03-01T11:00Z,2026-03-01T11:59Z,2",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}

#[test]
fn a_dataset_and_any_number_of_threads_give_the_same_and_it_adds_up() {
    let log = [sample(), probes()].concat();
    let folder = with_dataset(&log);
    let count = |input: &str| {
        let by = "user,impersonated,groups,verb,object,code,stage,ip,agent,credential,minute";
        run_line(&folder, &format!("count {input} --by {by} --format json")).exits(0).events()
    };
    let rows = count("in.log --threads 1");
    assert!(rows == count("in.log --threads 5") && rows == count("archive"));
    let total = |figure| rows.iter().map(|row| row[figure].as_u64().unwrap()).sum::<u64>();
    let requests = run_line(&folder, "filter in.log --per-request").exits(0).stdout;
    assert_eq!(total("requests"), lines(&requests).count() as u64);
    assert_eq!(total("bytes"), run_line(&folder, "filter in.log").stdout.len() as u64);
}

#[test]
fn long_values_are_whole_and_kept_apart_in_every_format() {
    let agents = ["a", "b"].map(|end| "x".repeat(70_000) + end);
    let log = log_of([1, 0, 1].map(|index| json!({"userAgent": agents[index]})));
    for format in ["text", "csv", "json"] {
        let text = run(&["count", "--by", "agent", "--format", format], &log).exits(0).text();
        let rows = Vec::from_iter(text.lines().filter(|line| line.contains("xxx")));
        assert!(rows.len() == 2 && rows[0].contains(&agents[1]) && rows[1].contains(&agents[0]));
    }
}

#[test]
fn what_does_not_fit_in_memory_goes_through_tmpdir_and_a_full_disk_is_an_error() {
    // Every first stage comes before any last one, and the rows take 36 MiB.
    let (folder, padding) = (Folder::new(), "x".repeat(4 << 20));
    let line = |stage, number| {
        let line = event(number, json!({"stage": stage, "userAgent": format!("{number}HERE")}));
        line.to_string().replace("HERE", &padding) + "\n"
    };
    let firsts = [8, 7, 6, 5].map(|number| line("RequestReceived", number));
    let lasts = [8, 0, 1, 2, 3, 4, 5, 6, 7, 8].map(|number| line("ResponseComplete", number));
    folder.write("in.log", firsts.concat() + &lasts.concat());
    std::fs::create_dir(folder.path("scratch")).unwrap();
    let count = |most_blocks| {
        let script =
            format!("ulimit -f {most_blocks}; exec \"$0\" count in.log --by agent --format csv");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_audit-proc")]);
        run_command(shell.current_dir(folder.path("")).env("TMPDIR", folder.path("scratch")), b"")
    };
    assert_eq!(count("0").exits(2).says("scratch; set TMPDIR to a folder with room").text(), "");

    let (first, last) = (firsts[0].len(), lasts[0].len());
    let rows = [8, 0, 1, 2, 3, 4, 5, 6, 7].map(|number| {
        let requests = if number == 8 { 2 } else { 1 };
        let bytes = requests * last + if number >= 5 { first } else { 0 };
        format!("{number}{padding},{requests},{bytes}\n")
    });
    assert!(
        count("unlimited").exits(0).text() == format!("agent,requests,bytes\n{}", rows.concat())
    );
    assert_eq!(folder.path("scratch").read_dir().unwrap().count(), 0);
}

#[test]
fn fields_that_cannot_be_counted_are_errors() {
    run(&["count"], "").exits(2).says("--by");
    run(&["count", "--by", "verbs"], "").exits(2).says("did you mean verb?");
    run(&["count", "--by", "verb,user,verb"], "").exits(2).says("names verb twice");
}

/// An event of `user` that came in at `second` past noon, and took `micros`.
fn timed(user: &str, second: u32, micros: u32, mut changes: Value) -> Value {
    let time = |micros: u32| format!("2026-03-01T12:00:{second:02}.{micros:06}Z");
    changes["user"] = json!({"username": user});
    (changes["requestReceivedTimestamp"], changes["stageTimestamp"]) =
        (time(0).into(), time(micros).into());
    changes
}

#[test]
fn measures_are_exact_and_leave_long_and_unfinished_requests_out_of_the_percentiles() {
    let code =
        |code: u16| json!({"responseStatus": {"code": code}, "userAgent": format!("v{code}")});
    let mut events = Vec::from_iter((1..=200).map(|micros| timed("alice", 5, micros, json!({}))));
    events.extend([403, 404, 409, 429, 503].map(|it| timed("bob", 7, it.into(), code(it))));
    events.extend([
        timed("alice", 1, 900_000, json!({"verb": "watch"})),
        timed("alice", 9, 800_000, json!({"stage": "ResponseStarted"})),
        // The first stage of the request with the 403, which must not count again.
        timed("bob", 7, 0, json!({"auditID": "200", "stage": "RequestReceived", "userAgent": "x"})),
        timed("carol", 3, 0, json!({"stage": "RequestReceived", "responseStatus": null})),
        json!({"user": {"username": "dave"}, "requestReceivedTimestamp": null, "stageTimestamp": null}),
    ]);
    let folder = with_dataset(log_of(events));
    let count = |input, format| {
        let measures = "p50,p90,p99,max,errors,first,last,distinct:agent,distinct:verb";
        let line = format!("count {input} --by user --measure {measures} --format {format}");
        run_line(&folder, &line).exits(0)
    };
    let time = |rest: &str| format!("2026-03-01T12:00:{rest}Z");
    let expected = [
        json!([
            "alice",
            202,
            0.0001,
            0.00018,
            0.000198,
            0.0002,
            0,
            time("01.000000"),
            time("09.800000"),
            0,
            2
        ]),
        json!([
            "bob",
            5,
            0.000409,
            0.000503,
            0.000503,
            0.000503,
            3,
            time("07.000000"),
            time("07.000503"),
            5,
            1
        ]),
        json!(["carol", 1, null, null, null, null, 0, time("03.000000"), time("03.000000"), 0, 1]),
        json!(["dave", 1, null, null, null, null, 0, null, null, 0, 1]),
    ];
    let keys = "user requests p50 p90 p99 max errors first last distinct:agent distinct:verb";
    for input in ["in.log", "archive"] {
        let row = |row: Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
        assert_eq!(Vec::from_iter(count(input, "json").events().into_iter().map(row)), expected);
    }
    assert!(count("in.log", "csv").text().ends_with(",,,,,0,,,0,1\n"));
    let table = count("in.log", "text").text();
    let last_row = Vec::from_iter(table.lines().last().unwrap().split_whitespace().skip(3));
    assert_eq!(last_row, ["-", "-", "-", "-", "0", "-", "-", "0", "1"]);

    let whole = run_line(&folder, "count archive --measure max --format json").exits(0).events();
    assert_eq!(
        (whole.len(), &whole[0]["requests"], &whole[0]["max"]),
        (1, &json!(209), &json!(0.000503))
    );
}

#[test]
fn sort_and_top_choose_the_rows() {
    let log = log_of([
        timed("alice", 2, 10, json!({"responseStatus": {"code": 99}})),
        timed("alice", 2, 20, json!({})),
        timed("alice", 2, 30, json!({})),
        timed("bob", 1, 900, json!({"userAgent": "x".repeat(5000)})),
        timed("carol", 3, 5000, json!({"verb": "watch", "responseStatus": null})),
        timed("carol", 4, 5000, json!({"verb": "watch", "responseStatus": {"code": 410}})),
    ]);
    let count =
        |flags: &str| run(&Vec::from_iter(["count"].into_iter().chain(flags.split(' '))), &log);
    for (flags, expected) in [
        ("--by user --sort bytes", "bob alice carol"),
        ("--by user --sort p99", "bob alice carol"),
        ("--by user --measure last,first --sort first", "bob alice carol"),
        ("--by user --sort last --top 2", "carol alice"),
        ("--by user --sort distinct:code", "alice carol bob"),
        ("--by user --sort user", "alice bob carol"),
        ("--by code --sort code", "410 200 99 -"),
        ("--by user --top 2", "alice carol"),
        ("--by user --top 9", "alice carol bob"),
    ] {
        let text = count(flags).exits(0).text();
        let firsts = text.lines().skip(1).map(|line| line.split(' ').next().unwrap());
        assert_eq!(Vec::from_iter(firsts).join(" "), expected, "{flags}");
    }
    // The table is as wide as the rows that it shows.
    let top = count("--by agent --sort p50 --top 1 --user !bob").exits(0).text();
    assert!(top.starts_with("agent  requests  bytes       p50\n"), "{top}");
    count("--by user --top 1").says("--top left out 2 rows");
    count("--by user --sort verb").exits(2).says("--sort verb is no column");
    count("--by user --measure p95").exits(2).says("the measures are p50");
    count("--by user --measure distinct:verbs").exits(2).says("did you mean verb?");
}

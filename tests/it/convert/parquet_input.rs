//! What goes into Parquet comes out again.

use parquet::file::reader::{FileReader, SerializedFileReader};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::dataset::{column, numbers, parquet_files};
use crate::support::{Folder, event, events, numbered, probes, repository_file, run, sample};

fn through_parquet(log: &[u8]) -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    folder.write("in.log", log);
    folder.run(&["convert", "in.log", "-o", "out.parquet", "--no-redact"]).exits(0);
    let back = folder.run(&["filter", "out.parquet", "--no-redact"]).exits(0).stdout;
    (folder, back)
}

fn raw_events(folder: &Folder) -> usize {
    let reader =
        SerializedFileReader::new(std::fs::File::open(folder.path("out.parquet")).unwrap())
            .unwrap();
    let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap);
    let is_raw = |(name, cell): (&String, &parquet::record::Field)| {
        name == "raw_event" && *cell != parquet::record::Field::Null
    };
    rows.filter(|row| row.get_column_iter().any(is_raw)).count()
}

#[test]
fn a_servers_log_comes_back_byte_for_byte() {
    // Two probes have text that is no Unicode.
    for (log, raw) in [(probes(), 2), (sample(), 0)] {
        let (folder, back) = through_parquet(&log);
        assert!(back == log);
        assert_eq!(raw_events(&folder), raw);
    }
}

/// Events whose fields mostly have the right type, and now and then any other.
fn any_event() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["[ab]{0,2}", "[\\x00-\\x27<>\\\\é\u{2028}😀]{0,5}"];
    let string = || text().prop_map(Value::from).boxed();
    let list = |item| prop::collection::vec(item, 0..3).prop_map(Value::from).boxed();
    let map =
        |value| prop::collection::btree_map(text(), value, 0..3).prop_map(|map| json!(map)).boxed();
    let leaf = prop_oneof![Just(json!(null)), any::<i64>().prop_map(Value::from), string()].boxed();
    let anything =
        prop_oneof![leaf.clone(), list(leaf.clone()), map(leaf.clone()), map(list(leaf))].boxed();
    let object = |fields: Vec<(&'static str, BoxedStrategy<Value>)>| {
        let member = |(key, usual): (&'static str, BoxedStrategy<Value>)| {
            prop::option::weighted(
                0.7,
                (Just(key), prop_oneof![40 => usual, 1 => anything.clone()]),
            )
        };
        let odd = prop::option::weighted(0.1, (Just("later"), anything.clone()));
        let members = (fields.into_iter().map(member).collect::<Vec<_>>(), odd);
        members
            .prop_map(|(known, odd)| known.into_iter().chain([odd]).flatten().collect::<Value>())
            .boxed()
    };
    let strings =
        |keys: &[&'static str]| keys.iter().map(|&key| (key, string())).collect::<Vec<_>>();
    let user = || {
        object(
            [
                strings(&["username", "uid"]),
                vec![("groups", list(string())), ("extra", map(list(string())))],
            ]
            .concat(),
        )
    };
    let time = || {
        "(19|20)[0-9]{2}-0[1-9]-1[0-9]T1[0-9]:00:00(\\.[0-9]{6}Z|\\.[0-9]{6}Z|\\.[0-9]{9}Z|Z)"
            .prop_map(Value::from)
            .boxed()
    };
    let mut fields = strings(&["level", "auditID", "stage", "requestURI", "verb", "userAgent"]);
    fields.extend([
        ("user", user()),
        ("impersonatedUser", user()),
        ("authenticationMetadata", object(strings(&["impersonationConstraint"]))),
        ("sourceIPs", list(string())),
        (
            "objectRef",
            object(strings(&[
                "resource",
                "namespace",
                "name",
                "uid",
                "apiGroup",
                "apiVersion",
                "subresource",
            ])),
        ),
        ("responseStatus", object(vec![("code", (100..600).prop_map(Value::from).boxed())])),
        ("requestObject", anything.clone()),
        ("responseObject", anything.clone()),
        ("requestReceivedTimestamp", time()),
        ("stageTimestamp", time()),
        ("annotations", map(string())),
    ]);
    object(fields).prop_map(|mut event| {
        (event["kind"], event["apiVersion"]) = (json!("Event"), json!("audit.k8s.io/v1"));
        event
    })
}

#[test]
fn any_event_comes_back_equal() {
    let (strategy, mut runner) = (any_event(), TestRunner::deterministic());
    let made: Vec<_> =
        (0..2000).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect();
    let lines: String = made.iter().map(|event| format!("{event}\n")).collect();
    // A few look as if an exporter had reshaped them, and are restored before they are stored.
    let originals = run(&["filter", "--no-redact"], &lines).events();
    assert!(made.iter().zip(&originals).filter(|(made, read)| made == read).count() > 1800);
    let (folder, back) = through_parquet(lines.as_bytes());
    let back = events(&back);
    assert_eq!((back.len(), originals.len()), (made.len(), made.len()));
    originals.iter().zip(&back).for_each(|(original, back)| assert_eq!(back, original));
    assert!((100..1900).contains(&raw_events(&folder)), "both ways back must be tried");
}

#[test]
fn repeated_keys_are_kept_in_the_raw_event_and_the_columns_have_the_last() {
    let start = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","verb":"get""#;
    let rests = [
        r#""user":{},"verb":"list""#,
        r#""user":{"uid":"1","uid":"2"}"#,
        r#""user":{},"annotations":{"a":"1","\u0061":"2"}"#,
    ];
    let log = rests.map(|rest| format!("{start},{rest}}}\n")).concat();
    let (folder, back) = through_parquet(log.as_bytes());
    assert_eq!(String::from_utf8(back).unwrap(), log);
    assert_eq!(column(&folder.path("out.parquet"), "verb"), ["list", "get", "get"]);
    assert_eq!(column(&folder.path("out.parquet"), "user_uid"), ["", "2", ""]);
}

#[test]
fn a_dataset_is_compacted_under_a_stricter_policy_and_keeps_its_clusters() {
    let folder = Folder::new();
    for (number, cluster) in [(1, "a"), (2, "b")] {
        folder.write(
            "in.log",
            event(number, json!({"level": "Request", "requestObject": {}})).to_string(),
        );
        folder.run(&["convert", "in.log", "-o", "old", "--cluster", cluster]).exits(0);
    }
    folder.run(&["convert", "old", "-o", "mixed.parquet"]).exits(0);
    folder.run(&["convert", "mixed.parquet", "-o", "new", "--policy", "builtin:metadata"]).exits(0);
    assert_eq!(parquet_files(&folder.path("new")).len(), 1);
    assert_eq!(column(&folder.path("new"), "cluster"), ["a", "b"]);
    assert_eq!(column(&folder.path("new"), "request_object"), ["", ""]);
    assert_eq!(run(&["filter"], folder.read("mixed.parquet")).exits(0).events().len(), 2);
}

#[test]
fn a_narrow_time_span_reads_only_its_own_partition_and_row_group() {
    let at =
        |n: u64| json!({"stageTimestamp": format!("2026-03-01T{:02}:00:00.000000Z", n / 1000)});
    let folder = Folder::new();
    folder.write("in.log", (0..8000).map(|n| format!("{}\n", event(n, at(n)))).collect::<String>());
    folder.run(&["convert", "in.log", "-o", "out", "--max-file-size", "200KiB"]).exits(0);

    // What is never read can be broken without anyone noticing.
    folder.write("out/date=2026-03-02/broken.parquet", "PAR1");
    let file = parquet_files(&folder.path("out")).remove(0);
    let reader = SerializedFileReader::new(std::fs::File::open(&file).unwrap()).unwrap();
    let in_first_group = reader.metadata().row_group(0).num_rows() as usize;
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[4..40].fill(0xff);
    std::fs::write(&file, bytes).unwrap();

    let narrow =
        folder.run(&["filter", "out", "--since", "2026-03-01T07:00:00Z", "--until", "2026-03-02"]);
    assert_eq!(narrow.exits(0).events().len(), 1000);
    let all = folder.run(&["filter", "out"]).exits(1).says("this row group").says("broken.parquet");
    assert_eq!(all.events().len(), 8000 - in_first_group);
}

#[test]
fn a_newer_format_is_refused() {
    // In a file with checksums, this change would be damage.
    let mut bytes = repository_file("tests/data/formats/parquet-1/probes.parquet");
    let key = memchr::memmem::find(&bytes, b"audit-proc.format").unwrap();
    let version = key + memchr::memchr(b'1', &bytes[key..]).unwrap();
    bytes[version] = b'2';
    run(&["filter"], bytes).exits(2).says("use a newer one");
}

#[test]
fn a_dataset_of_format_1_opens_whole_and_is_resumed() {
    let folder = Folder::new();
    folder.write(
        "out/date=2026-12-25/old.parquet",
        repository_file("tests/data/formats/parquet-1/probes.parquet"),
    );
    folder.write(
        "out/_converted/0000000001.json",
        repository_file("tests/data/formats/converted-1/0000000001.json"),
    );
    assert!(folder.run(&["filter", "out", "--no-redact"]).exits(0).stdout == probes());

    folder.write("probes.log", [probes(), numbered([5]).into_bytes()].concat());
    let same_settings = ["--policy", "builtin:everything", "--user", "!nobody", "--cluster", "lab"];
    folder
        .run(&[&["convert", "probes.log", "-o", "out"], &same_settings[..]].concat())
        .exits(0)
        .says("kept 1,");
    assert_eq!(numbers(&folder.path("out/date=2026-03-01")), [5]);
}

#[test]
fn a_changed_event_larger_than_a_page_keeps_its_place() {
    let body = json!({"metadata": {"managedFields": []}, "text": "x".repeat(9 << 20)});
    let mut huge = event(1, json!({"level": "RequestResponse", "responseObject": body}));
    let folder = Folder::new();
    folder.write("in.log", format!("{}{huge}\n{}", numbered([0]), numbered(2..4)));
    folder.write("policy.yaml", repository_file("tests/data/decisions/managed-fields.yaml"));
    folder.run(&["convert", "in.log", "-o", "out.parquet", "--policy", "policy.yaml"]).exits(0);

    huge["responseObject"]["metadata"] = json!({});
    let expected = format!("{}{huge}\n{}", numbered([0]), numbered(2..4));
    assert!(
        folder.run(&["filter", "out.parquet"]).exits(0).events() == events(expected.as_bytes())
    );
}

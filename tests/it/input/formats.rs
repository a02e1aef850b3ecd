//! The forms that logs arrive in: wrappers, providers' conversions, archives and folders.

use std::io::Write;

use serde_json::{Value, json};

use crate::filter::ids;
use crate::support::logs::{run_line, with_dataset};
use crate::support::{Folder, event, events, lines, numbered, probes, repository_file, run};

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The events that `filter` makes of one JSON value.
fn filtered(input: Value) -> Vec<Value> {
    run(&["filter"], format!("{input}\n")).exits(0).events()
}

#[test]
fn every_sample_form_gives_the_events_of_the_clean_log() {
    let clean = events(&repository_file("tests/data/forms/clean.log.zst"));
    let samples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/forms"));
    let samples: Vec<_> = samples.unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!((clean.len(), samples.len()), (11, 21));
    for path in samples {
        let sample = repository_file(path.to_str().unwrap());
        assert!(run(&["filter"], sample).exits(0).events() == clean, "{path:?}");
    }
}

/// A JSON string that keeps invalid UTF-8, as no JSON library would.
fn quoted(text: &[u8]) -> Vec<u8> {
    let escaped = text.iter().flat_map(|&byte| match byte {
        b'"' | b'\\' => vec![b'\\', byte],
        b'\n' => b"\\n".to_vec(),
        b'\r' => b"\\r".to_vec(),
        _ => vec![byte],
    });
    [b'"'].into_iter().chain(escaped).chain([b'"']).collect()
}

/// `template` with `text` in place of `@`.
fn fill(template: &str, text: &[u8]) -> Vec<u8> {
    let (before, after) = template.split_once('@').unwrap();
    [before.as_bytes(), text, after.as_bytes()].concat()
}

fn each_quoted(template: &str, log: &[u8]) -> Vec<u8> {
    lines(log).flat_map(|line| fill(template, &quoted(line))).collect()
}

fn joined(log: &[u8]) -> Vec<u8> {
    lines(log).collect::<Vec<_>>().join(&b","[..])
}

fn cri(log: &[u8]) -> Vec<u8> {
    let klog = "2026-03-01T12:00:00Z stderr F I0301 12:00:00.000000 1 a.go:1] {\"x\"}\n";
    let piece = |text: &[u8]| match text.strip_suffix(b"\n") {
        Some(last) => fill("2026-03-01T12:00:00Z stdout F @\n", last),
        None => fill(&format!("2026-03-01T12:00:00Z stdout P @\n{klog}"), text),
    };
    pieces(log).flat_map(piece).collect()
}

fn docker(log: &[u8]) -> Vec<u8> {
    let template = "{\"log\":@,\"stream\":\"stdout\",\"time\":\"2026-03-01T12:00:00Z\"}\n";
    pieces(log).flat_map(|piece| fill(template, &quoted(piece))).collect()
}

fn pieces(log: &[u8]) -> impl Iterator<Item = &[u8]> {
    log.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(700))
}

type Wrapper = fn(&[u8]) -> Vec<u8>;

/// Each takes lines of any text.
const WRAPPERS: [(&str, Wrapper); 8] = [
    ("CRI", cri),
    ("Docker", docker),
    ("prefix", |log| lines(log).flat_map(|line| fill("[pod/api/api] @\r\n", line)).collect()),
    ("Fluent Bit", |log| each_quoted("{\"date\": 1.5, \"log\": @}\n", log)),
    ("AKS", |log| {
        fill("{\"records\":[@]}\n", &joined(&each_quoted("{\"properties\":{\"log\":@}}\n", log)))
    }),
    ("AzureDiagnostics", |log| fill("[ @ ]\n", &joined(&each_quoted("{ \"log_s\": @ }\n", log)))),
    ("Firehose", |log| {
        each_quoted(r#"{"messageType":"DATA_MESSAGE","logEvents":[{"message":@}]}"#, log)
    }),
    ("OTLP", |log| {
        let records = joined(&each_quoted("{\"body\":{\"stringValue\":@}}\n", log));
        fill(
            "{\"resourceLogs\":[{\"scopeLogs\":[{\"scope\":{}},{\"logRecords\":[@]}]}]}\n",
            &records,
        )
    }),
];

#[test]
fn events_that_strict_readers_refuse_survive_every_pair_of_wrappers() {
    let probes = probes();
    let is_odd = |line: &&[u8]| serde_json::from_slice::<Value>(line).is_err();
    let odd: Vec<u8> = lines(&probes).filter(is_odd).flat_map(|line| fill("@\n", line)).collect();
    assert!(lines(&odd).count() >= 4);
    for (outer_name, outer) in WRAPPERS {
        for (inner_name, inner) in WRAPPERS {
            let mut inside = inner(&odd);
            inside.extend((!inside.ends_with(b"\n")).then_some(b'\n'));
            let output = run(&["filter"], gzip(outer(&inside)));
            let same = output.code == Some(0) && output.stdout == odd;
            assert!(same, "{outer_name} around {inner_name}: {}", output.stderr);
        }
    }
}

#[test]
fn pieces_are_joined_across_blocks() {
    let log = probes();
    let shipped = each_quoted("{\"message\":@}\n", &cri(&log));
    for wrapped in [cri(&log), docker(&log), fill("[@]\n", &joined(&shipped)), shipped] {
        assert!(run(&["filter", "--no-redact", "--threads", "3"], wrapped).exits(0).stdout == log);
    }
}

#[test]
fn a_shipper_may_take_the_newline_off_a_container_line() {
    let line = |text: &str| format!("{}\n", json!({"log": text.trim(), "stream": "stdout"}));
    let log = line(&numbered([1])) + &line("starting") + &line(&numbered([2]));
    assert_eq!(ids(&run(&["filter"], log).exits(0).says("skipped 1")), "1 2");

    let log = line(&numbered([1])[..20]) + &line(&numbered([2])) + &line(&numbered([3]));
    assert_eq!(ids(&run(&["filter"], log).exits(1).says("stdin:2: the line is torn")), "2 3");
}

#[test]
fn a_long_line_of_many_records_is_streamed() {
    let log = numbered(0..4000).replace("alice", &"a".repeat(900));
    let list = fill(r#"{"items":[@],"kind":"EventList"}"#, &joined(log.as_bytes()));
    for input in [list, log.replace('\n', "").into_bytes()] {
        assert!(input.len() > 4 << 20);
        assert!(run(&["filter"], input).exits(0).text() == log);
    }
}

#[test]
fn an_event_with_an_envelopes_keys_is_still_an_event() {
    let inner = event(2, json!({}));
    let outer = event(1, json!({"message": inner.to_string()}));
    let first = outer.to_string().replacen('{', &format!("{{\n\"items\": [{inner}],\n"), 1);
    assert_eq!(ids(&run(&["filter"], format!("[{first}]\n{first}\n")).exits(0)), "1 1");
}

#[test]
fn utf16_is_read_in_either_byte_order_and_inside_an_archive() {
    let events = [event(1, json!({"userAgent": "zoë 🦀"}))];
    let text = format!("\u{feff}{:#}", json!(events)).replace('\n', "\r\n");
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encoded: Vec<u8> = text.encode_utf16().flat_map(bytes).collect();
        for input in [gzip(&encoded), encoded[2..].to_vec()] {
            assert_eq!(run(&["filter"], input).exits(0).events(), events);
        }
    }
}

#[test]
fn old_versions_and_viaq_are_upgraded() {
    let old = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1alpha1", "auditID": "1", "verb": "get",
        "metadata": {"creationTimestamp": "2017-09-11T19:55:06Z"},
        "timestamp": "2017-09-11T21:55:05+02:00",
        "objectRef": {"resource": "jobs", "apiVersion": "batch/v1"},
    });
    let upgraded = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "1", "verb": "get",
        "requestReceivedTimestamp": "2017-09-11T19:55:05.000000Z",
        "stageTimestamp": "2017-09-11T19:55:06.000000Z",
        "objectRef": {"resource": "jobs", "apiGroup": "batch", "apiVersion": "v1"},
    });
    assert_eq!(filtered(old), [upgraded]);

    let time = "2018-01-01T00:00:00Z";
    let beta = json!({"apiVersion": "audit.k8s.io/v1beta1", "timestamp": time, "metadata": {}});
    assert_eq!(filtered(event(1, beta)), [event(1, json!({}))]);

    let viaq = json!({"level": "default", "k8s_audit_level": "Request", "timestamp": time});
    assert_eq!(
        filtered(event(1, viaq)),
        [event(1, json!({"level": "Request", "timestamp": time}))]
    );
}

#[test]
fn a_cut_event_is_rejected_with_the_providers_limit_as_its_cause() {
    let (whole, cut) = (numbered([1]), &numbered([2])[..200]);
    let aks = json!({"records": [{"properties": {"log": cut}}, {"properties": {"log": whole}}]});
    let text = json!({"properties": json!({"log": cut, "stream": "stdout"}).to_string()});
    run(&["filter"], text.to_string()).exits(1).says("AKS's limit");
    assert_eq!(ids(&run(&["filter"], aks.to_string()).exits(1).says("AKS's limit")), "1");

    let cut = format!("{cut}[Truncated...]");
    let listed = json!({"events": [{"message": cut}, {"message": whole}]});
    for input in [format!("{listed:#}"), format!("2026-03-01T12:00:00Z {cut}\n{whole}")] {
        assert_eq!(ids(&run(&["filter"], input).exits(1).says("CloudWatch's limit")), "1");
    }
}

#[test]
fn a_row_of_an_aks_table_becomes_an_event() {
    let expected = event(1, json!({"requestObject": "skipped-too-big-size-object"}));
    let row = json!({
        "TenantId": "t", "Type": "AKSAudit", "AuditId": "1", "Level": "Metadata", "Verb": "get",
        "Stage": "ResponseComplete", "RequestUri": expected["requestURI"], "UserAgent": "",
        "User": expected["user"].to_string(), "ObjectRef": expected["objectRef"],
        "ResponseStatus": expected["responseStatus"], "Annotations": "None",
        "RequestObject": "skipped-too-big-size-object", "ResponseObject": null,
        "RequestReceivedTime": "2026-03-01T12:00:00Z",
        "StageReceivedTime": "2026-03-01T12:00:00.0020000Z",
    });
    assert_eq!(filtered(json!([row])), [expected]);
}

#[test]
fn a_parsed_otlp_body_becomes_an_event() {
    let pair = |key: &str, value: Value| json!({"key": key, "value": value});
    let items = json!([{"intValue": "7"}, {"doubleValue": 200.0}, {"doubleValue": 0.5}, {"boolValue": true}, {}, {"kvlistValue": {}}]);
    let values = [
        pair("auditID", json!({"stringValue": "1"})),
        pair("verb", json!({"stringValue": "patch"})),
        pair("requestObject", json!({"arrayValue": {"values": items}})),
    ];
    let events = filtered(json!({"logRecords": [{"body": {"kvlistValue": {"values": values}}}]}));
    assert_eq!(events[0]["requestObject"], json!([7, 200, 0.5, true, null, {}]));
}

fn gke_entry(method: &str, resource: &str) -> Value {
    json!({
        "operation": {"id": "op", "first": true, "last": true},
        "timestamp": "2026-03-01T12:00:00.123456789Z", "receiveTimestamp": "2026-03-01T12:00:09Z",
        "labels": {"authorization.k8s.io/decision": "allow"},
        "protoPayload": {
            "serviceName": "k8s.io", "methodName": method, "resourceName": resource,
            "authenticationInfo": {"principalEmail": "alice@example.com"},
            "requestMetadata": {"callerIp": "10.0.0.1", "callerSuppliedUserAgent": "kubectl"},
        },
    })
}

#[test]
fn a_gke_entry_becomes_an_event() {
    let mut entry =
        gke_entry("io.k8s.apps.v1.deployments.create", "apps/v1/namespaces/shop/deployments/web");
    entry["protoPayload"]["request"] = json!({"@type": "apps.k8s.io/v1.Deployment", "spec": {}});
    entry["protoPayload"]["status"] = json!({"code": 7, "message": "no"});
    let other = json!({"protoPayload": {"serviceName": "container.googleapis.com"}});
    let expected = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Request", "auditID": "op",
        "stage": "ResponseComplete", "verb": "create",
        "requestURI": "/apis/apps/v1/namespaces/shop/deployments",
        "user": {"username": "alice@example.com"}, "sourceIPs": ["10.0.0.1"], "userAgent": "kubectl",
        "objectRef": {
            "resource": "deployments", "namespace": "shop", "name": "web", "apiGroup": "apps",
            "apiVersion": "v1",
        },
        "responseStatus": {"metadata": {}, "status": "Failure", "message": "no", "code": 403},
        "requestObject": {"spec": {}}, "stageTimestamp": "2026-03-01T12:00:00.123456Z",
        "annotations": {"authorization.k8s.io/decision": "allow"},
    });
    assert_eq!(filtered(json!([other, entry])), [expected]);

    let odd = entry.to_string().replace(r#""spec":{}"#, r#""spec":[1e999,"\ud800"]"#);
    assert!(run(&["filter"], odd).exits(0).text().contains(r#"{"spec":[1e999,"\ud800"]}"#));
}

#[test]
fn gke_resource_names_stages_and_codes_are_mapped() {
    let mut exec = gke_entry("io.k8s.core.v1.pods.exec.get", "core/v1/namespaces/a/pods/p/exec/p");
    exec["operation"] = json!({"id": "op", "first": true});
    let mut custom = gke_entry("com.example.v1.widgets.list", "example.com/v1/widgets");
    custom["protoPayload"]["status"] = json!({"code": 99});
    let namespace = gke_entry("io.k8s.core.v1.namespaces.delete", "core/v1/namespaces/x");
    let discovery = gke_entry("io.k8s.get", "apis/apps/v1");
    let summary = |event: &Value| {
        let paths = [
            "/stage",
            "/requestURI",
            "/objectRef/namespace",
            "/objectRef/name",
            "/responseStatus/code",
        ];
        paths
            .map(|path| event.pointer(path).map_or("-".into(), Value::to_string))
            .join(" ")
            .replace('"', "")
    };
    let events = filtered(json!([exec, custom, namespace, discovery]));
    let expected = [
        "ResponseStarted /api/v1/namespaces/a/pods/p/exec a p 200",
        "ResponseComplete /apis/example.com/v1/widgets - - 500",
        "ResponseComplete /api/v1/namespaces/x x x 200",
        "ResponseComplete /apis/apps/v1 - - 200",
    ];
    assert_eq!(events.iter().map(summary).collect::<Vec<_>>(), expected);
    assert!(events[3].get("objectRef").is_none());
}

#[test]
fn gkes_label_marks_a_dry_run_but_an_annotation_of_that_name_does_not() {
    let write = |second, verb: &str, replicas| {
        let method = format!("io.k8s.apps.v1.deployments.{verb}");
        let mut entry = gke_entry(&method, "apps/v1/namespaces/shop/deployments/web");
        entry["timestamp"] = format!("2026-03-01T12:00:0{second}Z").into();
        entry["operation"]["id"] = verb.into();
        entry["protoPayload"]["response"] =
            json!({"apiVersion": "apps/v1", "spec": {"replicas": replicas}});
        entry
    };
    let (created, mut tried) = (write(1, "create", 2), write(2, "patch", 0));
    tried["labels"]["command.gke.io/dryRun"] = "All".into();
    let own = event(3, json!({"verb": "patch", "annotations": {"command.gke.io/dryRun": "All"}}));
    let folder = with_dataset(format!("{created}\n{tried}\n{own}\n"));
    for input in ["in.log", "archive"] {
        let outcomes = run_line(&folder, &format!("filter {input} --columns k8s.outcome")).exits(0);
        assert_eq!(outcomes.text(), "k8s.outcome\nsucceeded\ndry-run\nsucceeded\n");
        let at = format!("history deploy/web {input} --at 2026-03-01T12:05:00Z --format json");
        assert_eq!(run_line(&folder, &at).exits(0).events()[0]["spec"]["replicas"], 2);
    }
}

#[test]
fn a_code_that_has_become_a_fraction_or_a_string_is_read_wherever_it_stands() {
    let in_server_order = String::from_utf8(lines(&probes()).last().unwrap().to_vec()).unwrap();
    let (start, rest) = in_server_order.split_once(r#""responseStatus":{"#).unwrap();
    let end = &rest[rest.find(r#","requestReceivedTimestamp""#).unwrap()..];
    let statuses = [
        r#""metadata":{},"code":404.0"#,
        r#""code":404.00,"a":1"#,
        r#""code":"404","a":200"#,
        r#""code":4.04e2"#,
    ];
    let log = String::from_iter(
        statuses.map(|status| format!("{start}\"responseStatus\":{{{status}}}{end}\n")),
    );
    let folder = with_dataset(log);
    for input in ["in.log", "archive"] {
        let found = run_line(&folder, &format!("filter {input} --code 404")).exits(0).events();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| it["responseStatus"]["code"].as_u64())),
            [Some(404); 4]
        );
    }
}

#[test]
fn a_policy_with_groups_gets_one_warning_for_gke() {
    let folder = Folder::new();
    folder.write("gke.json", format!("{}\n", gke_entry("io.k8s.get", "readyz")));
    let header = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n";
    for (rule, warnings) in [("  userGroups: [dev]\n", 1), ("", 0)] {
        folder.write("policy.yaml", format!("{header}{rule}"));
        let output = folder.run(&["filter", "gke.json", "gke.json", "--policy", "policy.yaml"]);
        assert_eq!(output.exits(0).stderr.matches("userGroups").count(), warnings);
    }
}

#[test]
fn what_is_no_audit_log_is_named_and_in_a_folder_skipped() {
    let others: [(&[u8], &str); 9] = [
        (b"type=SYSCALL msg=audit(1364481363.243:24287): arch=c000003e\n", "Linux auditd"),
        (br#"{"kind":"AdmissionReview","request":{"uid":"1"}}"#, "AdmissionReview"),
        (b"2026-03-01T12:00:00Z AUDIT: id=\"1\" stage=\"Panic\"\n", "--audit-log-format=json"),
        (b"apiVersion: audit.k8s.io/v1\nkind: Policy\n", "--policy"),
        (br#"{"kind":"Event","apiVersion":"v1","message":"x","involvedObject":{}}"#, "kubectl get"),
        (b"I0301 12:00:00.000000 1 a.go:1] started\n", "other programs"),
        (b"{\n  \"name\": \"x\"\n}\n", "JSON of another kind"),
        (b"Notes\n", "text"),
        (b"7z\xbc\xaf\x27\x1c", "7z archive"),
    ];
    for (content, seems) in others {
        let folder = Folder::new();
        folder.write("logs/a", content);
        folder.write("logs/b", numbered([1]));
        let named = folder.run(&["filter", "logs/a"]).exits(2).says(seems);
        assert_eq!((named.stderr.lines().count(), &named.text()[..]), (1, ""));
        let found = folder.run(&["filter", "logs"]).says(seems);
        let found = match seems {
            "--audit-log-format=json" | "7z archive" => {
                found.exits(1).says("logs/a: skipped, but it may hold events")
            }
            _ => found.exits(0).says("skipped logs/a"),
        };
        assert_eq!(ids(&found), "1");
    }
}

#[test]
fn a_log_that_starts_badly_is_still_a_log() {
    let torn = &numbered([1])[..60];
    assert_eq!(ids(&run(&["filter"], torn).exits(1).says("cut short")), "");
    let junk = "type=SYSCALL msg=audit(1.2:3): x\n".repeat(20_000);
    assert_eq!(ids(&run(&["filter"], junk + &numbered([2])).exits(1).says("rejected 20000")), "2");
}

#[test]
fn an_indented_event_that_is_cut_behind_any_line_does_not_pass_off_its_body_as_an_event() {
    let pretty = |number, body| format!("{:#}\n", event(number, json!({"requestObject": body})));
    let inner = json!({"auditID": "666", "verb": "get"});
    for body in [inner.clone(), json!({"items": [inner]})] {
        let (first, torn, last) = (pretty(1, json!({})), pretty(2, body), pretty(3, json!({})));
        for (end, _) in torn.trim_end().match_indices('\n') {
            let output = run(&["filter"], [&first, &torn[..=end], &last].concat()).exits(1);
            assert_eq!(ids(&output), "1 3", "{}", &torn[..end]);
        }
    }
}

#[test]
fn a_cut_archive_gives_all_that_is_readable_and_says_so() {
    let (folder, log) = (Folder::new(), probes());
    folder.write("next.log", numbered([1]));
    for (format, archive) in
        [("gzip", gzip(&log)), ("zstd", zstd::encode_all(&log[..], 1).unwrap())]
    {
        folder.write("cut", &archive[..archive.len() * 3 / 4]);
        let output = folder.run(&["filter", "--no-redact", "cut", "next.log"]).exits(1);
        let stdout = output.says(&format!("the {format} archive is cut short")).stdout;
        let before_cut = stdout.strip_suffix(numbered([1]).as_bytes()).unwrap();
        assert!(log.starts_with(before_cut) && before_cut.len() > log.len() / 3);
    }
    run(&["filter"], &gzip(&log)[..12]).exits(1).says("the gzip archive is cut short");
}

#[test]
fn a_folder_is_read_in_time_order_without_twins_or_hidden_names() {
    let folder = Folder::new();
    folder.write("logs/audit-2026-03-01T09-00-00.000.log.gz", gzip(numbered(0..2000)));
    folder.write("logs/audit-2026-03-01T10-00-00.000.log.gz", gzip(numbered(2000..4000)));
    folder.write("logs/audit-2026-03-01T11-00-00.000.log", numbered([4000]));
    folder.write("logs/audit-2026-03-01T11-00-00.000.log.gz", &gzip(numbered([4000]))[..50]);
    folder.write("logs/audit.log", numbered([4001]));
    folder.write("logs/empty.log", "");
    folder.write("logs/node-b/audit.log", numbered([4002]));
    folder.write("logs/.audit.log.swp", numbered([0]));
    folder.write("logs/_state/audit.log", numbered([0]));
    for (link, target) in [("logs/current", "audit.log"), ("logs/loop", "."), ("logs/gone", "x")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    for threads in ["1", "4"] {
        let output = folder.run(&["filter", "logs", "--threads", threads]).exits(0);
        assert!(output.text() == numbered(0..4003));
    }
}

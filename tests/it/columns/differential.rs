//! Random questions on the same events in every stored form.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::without_aids;
use crate::support::archives::tar;
use crate::support::dataset::parquet_files;
use crate::support::{Folder, event, lines, probes, repository_file, sample};

const PARTS: usize = 5;

/// Fields that are not in the manual's table.
#[rustfmt::skip]
const PATHS: [&str; 20] = [
    "level", "user.uid", "user.groups", "user.extra", "impersonatedUser.username",
    "impersonatedUser.groups", "sourceIPs[0]", "objectRef", "objectRef.namespace", "objectRef.uid",
    "objectRef.apiVersion", "responseStatus.reason", "annotations[authorization.k8s.io/decision]",
    "requestObject.kind", "stageTimestamp", "ka.user.name", "ka.target.namespace", "ka.response.code",
    "ka.uri.param[watch]", "ka.auth.decision",
];

fn fields() -> Vec<String> {
    let manual = String::from_utf8(repository_file("docs/fields.md")).unwrap();
    let section = manual.split("\n## ").find(|it| it.starts_with("Named fields")).unwrap();
    let named = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    // A log has no place for the name of its cluster.
    named.filter(|&name| name != "cluster").chain(PATHS).map(String::from).collect()
}

/// Requests of which some stages are missing, and events that only a careful reader gets right.
fn made_up(random: &mut Rng) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for number in 0..150 {
        let time = |micros| format!("2026-03-01T1{}:0{}:00.{micros:06}Z", number / 75, number % 3);
        let mut changes = match number % 12 {
            0 => json!({"verb": "watch"}),
            1 => json!({"verb": "create", "requestURI": "/apis/g/v1/things"}),
            2 => json!({"impersonatedUser": {"username": "bob", "groups": []}}),
            3 => json!({"userAgent": "<é\u{2028}\t&>", "sourceIPs": [], "annotations": {}}),
            4 => json!({"shipper": {"host": "a"}}),
            5 => json!({"user": {"username": "alice", "groups": null}}),
            6 => {
                json!({"responseStatus": {"code": 504}, "verb": "patch", "requestURI": "/a?dryRun=All"})
            }
            7 => {
                json!({"annotations": {"k8s.io/deprecated": "true"}, "responseStatus": {"code": 403}})
            }
            8 => json!({"auditID": "chosen by the client"}),
            9 => {
                json!({"objectRef": {"resource": "secrets"}, "responseObject": {"data": {"a": "Yg=="}}})
            }
            _ => json!({}),
        };
        changes["requestReceivedTimestamp"] = time(number).into();
        for (step, stage) in (0..).zip(["RequestReceived", "ResponseStarted", "ResponseComplete"]) {
            if (step != 1 || number % 12 == 0) && random.u8(..5) > 0 {
                changes["stage"] = stage.into();
                changes["stageTimestamp"] = time(number + step).into();
                let line = event(number, changes.clone()).to_string();
                all.push(if number % 7 == 0 { line.replace("\":", "\": ") } else { line }.into());
            }
        }
    }
    all
}

/// Cuts events into parts. A few land in any part, so that stages lie far apart and out of order.
fn cut(events: &[Vec<u8>], random: &mut Rng) -> [Vec<u8>; PARTS] {
    let mut parts = [const { Vec::new() }; PARTS];
    for (index, event) in events.iter().enumerate() {
        let part =
            if random.u8(..8) == 0 { random.usize(..PARTS) } else { index * PARTS / events.len() };
        parts[part].extend(event.iter().chain(b"\n"));
    }
    parts
}

/// Recorded and made-up events, as under a policy that omits RequestReceived for some requests.
fn distinct_events(random: &mut Rng) -> Vec<Vec<u8>> {
    let (sample, probes) = (sample(), probes());
    let recorded = lines(&sample).chain(lines(&probes).filter(|line| line.len() < 5000).take(400));
    let has = |line: &[u8], text: &str| memchr::memmem::find(line, text.as_bytes()).is_some();
    let is_omitted = |line: &[u8]| has(line, r#""stage":"RequestReceived""#) && has(line, "leases");
    let mut seen = BTreeSet::new();
    let events =
        recorded.filter(|line| !is_omitted(line)).map(<[u8]>::to_vec).chain(made_up(random));
    events.filter(|event| seen.insert(event.clone())).collect()
}

struct Questions {
    random: Rng,
    fields: Vec<String>,
    /// What each field is in some events.
    values: Vec<Value>,
}

impl Questions {
    fn new(folder: &Folder, log: &str, seed: u64) -> Self {
        let fields = fields();
        let csv = folder.run(&["filter", log, "--columns", &fields.join(",")]).exits(0).stdout;
        let mut rows = csv::Reader::from_reader(&csv[..]);
        let row = |cells: csv::StringRecord| Value::from_iter(fields.iter().cloned().zip(&cells));
        let values = rows.records().map(|cells| row(cells.unwrap())).collect();
        Self { random: Rng::with_seed(seed), fields, values }
    }

    fn field(&mut self) -> String {
        self.random.choice(&self.fields).unwrap().clone()
    }

    /// A value that the field has in some event, if one is found that needs no quoting.
    fn value(&mut self, field: &str) -> Option<String> {
        let is_simple =
            |text: &&str| !text.is_empty() && !text.contains(['"', '\'', '\\', ',', '*', '!']);
        let tried = std::iter::repeat_with(|| self.random.choice(&self.values).unwrap()).take(30);
        tried.filter_map(|row| row[field].as_str()).find(is_simple).map(String::from)
    }

    fn condition(&mut self, depth: u8) -> String {
        let (field, joint) = (self.field(), self.random.choice(["and", "or", "and not"]).unwrap());
        match (self.random.u8(..4), self.value(&field)) {
            (0 | 1, _) if depth > 0 => {
                format!("({} {joint} {})", self.condition(depth - 1), self.condition(depth - 1))
            }
            (_, None) => format!("{field} exists"),
            (_, Some(value)) => {
                let is_ordered = ["code", "duration", "time", "minute"].contains(&&*field);
                let operators = if is_ordered { [">=", "<", "="] } else { ["=", "!=", "contains"] };
                format!("{field} {} \"{value}\"", self.random.choice(operators).unwrap())
            }
        }
    }

    fn selectors(&mut self) -> Vec<String> {
        #[rustfmt::skip]
        const FLAGS: [(&str, &str); 13] = [
            ("user", "user"), ("user-group", "groups"), ("verb", "verb"), ("namespace", "namespace"),
            ("resource", "resource"), ("name", "name"), ("stage", "stage"), ("code", "code"),
            ("source-ip", "ip"), ("audit-id", "audit-id"), ("credential", "credential"),
            ("since", "time"), ("until", "time"),
        ];
        let mut flags = FLAGS;
        self.random.shuffle(&mut flags);
        let mut selectors = Vec::new();
        for (flag, field) in &flags[..self.random.usize(..3)] {
            let not = if *field != "time" && self.random.bool() { "!" } else { "" };
            selectors.extend(self.value(field).map(|value| format!("--{flag}={not}{value}")));
        }
        // A period that ends before it starts is refused.
        selectors.dedup_by(|one, other| one.ends_with('Z') && other.ends_with('Z'));
        if self.random.bool() {
            selectors.push(format!("--where={}", self.condition(2)));
        }
        selectors.extend((self.random.u8(..6) == 0).then(|| "--no-redact".into()));
        selectors
    }

    /// Each field is grouped by once, and then come random questions.
    fn ask_all(mut self, folder: &Folder, inputs: &[&str], rounds: usize) {
        let mut with_rows = 0;
        for by in self.fields.clone().chunks(3).map(|fields| fields.join(",")) {
            agreed(folder, inputs, &["count", "--format=csv", "--by", &by], &[]);
        }
        for round in 0..rounds {
            let selectors = self.selectors();
            let by = BTreeSet::from_iter((0..self.random.usize(1..4)).map(|_| self.field()));
            let by = Vec::from_iter(by).join(",");
            let measures =
                format!("p50,max,errors,first,last,distinct:{}", self.fields[round % 40]);
            let command: &[&str] = match round % 8 {
                3 | 6 => &["count", "--format=json", "--by", &by, "--measure", &measures],
                4 if round % 16 == 4 => {
                    &["filter", "--sort=duration", "--top=7", "--columns=duration"]
                }
                0 | 4 => &["filter"],
                1 => &["detect", "--format=json"],
                2 => &["report", "--format=json"],
                _ => &["count", "--format=json", "--by", &by],
            };
            with_rows += usize::from(!agreed(folder, inputs, command, &selectors).is_empty());
        }
        assert!(with_rows > rounds / 2, "only {with_rows} answers had rows");
    }
}

/// The lines that a command prints for each of `inputs`, which must be the same but for their order.
fn agreed(folder: &Folder, inputs: &[&str], command: &[&str], selectors: &[String]) -> Vec<String> {
    let answer = |input: &str| {
        let mut arguments = [command, &[input]].concat();
        arguments.extend(selectors.iter().map(String::as_str));
        arguments.retain(|&it| it != "--no-redact" || command[0] != "detect");
        // `rbac` exits with 1 when it warns of a right.
        let output = folder.run(&arguments).exits((command[0] == "rbac").into());
        let text = match command[0] {
            "report" => {
                let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
                report
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| !["inputs", "files"].contains(&&**key));
                let command = format!("audit-proc filter {input} ");
                serde_json::to_string_pretty(&report).unwrap().replace(&command, "")
            }
            _ => output.text(),
        };
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        lines.sort();
        lines
    };
    let expected = answer(inputs[0]);
    for input in &inputs[1..] {
        let found = answer(input);
        let first_difference = expected.iter().zip(&found).find(|(one, other)| one != other);
        assert!(found == expected, "{input}: {command:?} {selectors:?}: {first_difference:?}");
    }
    expected
}

/// Writes the events of a stored input as a log, spelled as the columns give them back.
fn dump(folder: &Folder, input: &str, log: &str) {
    folder.write(log, folder.run(&["filter", input, "--no-redact"]).exits(0).stdout);
}

#[test]
fn files_with_repeats_and_scattered_stages_agree_with_their_log() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(1));
    let mut events = distinct_events(&mut random);
    for _ in 0..events.len() / 10 {
        events.insert(random.usize(..events.len()), random.choice(&events).unwrap().clone());
    }
    let mut files = Vec::new();
    for (number, part) in cut(&events, &mut random).iter().enumerate() {
        let (name, redaction) =
            (format!("{number}.parquet"), ["--redact", "--no-redact"][number % 2]);
        folder.write("part.log", part);
        folder.run(&["convert", "part.log", "-o", &name, redaction]).exits(0);
        let file = folder.read(&name);
        folder.write(&format!("files/{name}"), &file);
        folder.write(&format!("released/{name}"), without_aids(&file).1);
        files.push((name, file));
    }
    folder.write("files.tar.zst", zstd::encode_all(&tar(&files)[..], 1).unwrap());
    dump(&folder, "files", "all.log");
    let inputs = ["all.log", "files", "released", "files.tar.zst"];
    Questions::new(&folder, "all.log", 1).ask_all(&folder, &inputs, 64);
}

#[test]
fn a_dataset_agrees_with_its_log_before_and_after_compact() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(2));
    for part in cut(&distinct_events(&mut random), &mut random) {
        folder.write("part.log", part);
        for dataset in ["dataset", "compacted"] {
            folder.run(&["convert", "part.log", "-o", dataset]).exits(0);
        }
    }
    folder.run(&["dataset", "compact", "compacted"]).exits(0);
    assert!(
        parquet_files(&folder.path("compacted")).len()
            < parquet_files(&folder.path("dataset")).len()
    );

    // Which stage raises an alert, and when a request began, go by the order of the input.
    for (dataset, seed) in [("dataset", 2), ("compacted", 3)] {
        dump(&folder, dataset, "all.log");
        Questions::new(&folder, "all.log", seed).ask_all(&folder, &["all.log", dataset], 32);
        agreed(
            &folder,
            &["all.log", dataset],
            &["rbac", "--user=alice*", "--user=system:kube-*"],
            &[],
        );
        agreed(&folder, &["all.log", dataset], &["history", "pod/web", "--all"], &[]);
    }
    let mut questions = Questions::new(&folder, "all.log", 4);
    for _ in 0..16 {
        let (selectors, by) = (questions.selectors(), questions.field());
        agreed(
            &folder,
            &["dataset", "compacted"],
            &["count", "--format=csv", "--by", &by],
            &selectors,
        );
    }
}

#[test]
fn the_files_of_each_release_agree_with_their_log() {
    for (seed, format) in (5..).zip(["parquet-1", "parquet-1-checksums", "parquet-1-aids"]) {
        let folder = Folder::new();
        folder.copy_fixture(format);
        dump(&folder, "probes.parquet", "all.log");
        Questions::new(&folder, "all.log", seed).ask_all(
            &folder,
            &["all.log", "probes.parquet"],
            8,
        );
    }
}

//! How fast each cloud is fetched into a dataset, from the tests' stand-ins on loopback.
//!
//! `cargo bench --bench clouds [-- EVENTS [PROGRAM]]`. It needs Linux, for the peak of memory.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/clouds/servers/mod.rs"]
mod servers;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use self::servers::bucket::Bucket;
use self::servers::cloudwatch::CloudWatch;
use self::servers::http::Server;
use self::servers::pubsub::PubSub;
use self::servers::{keep_from_clouds, now_millis, timestamp};

const LATENCY: Duration = Duration::from_millis(50);
const EVENTS_IN_OBJECT: usize = 500;

/// What audit-proc allows itself of CloudWatch's quota.
const CALLS_A_SECOND: f64 = 4.8;

struct Bench {
    program: String,
    /// Recorded events, which are repeated with new audit IDs.
    recorded: Vec<String>,
}

impl Bench {
    /// It keeps the server's own bytes, as CloudWatch does.
    fn event(&self, number: usize) -> String {
        let line = &self.recorded[number % self.recorded.len()];
        line.replacen(r#""auditID":""#, &format!(r#""auditID":"{number}-"#), 1)
    }

    fn gke_entry(&self, number: usize) -> Value {
        let event: Value = serde_json::from_str(&self.event(number)).expect("it is JSON");
        let text = |value: &Value| value.as_str().unwrap_or("none").to_owned();
        let (object, id) = (&event["objectRef"], &event["auditID"]);
        let (resource, verb) = (text(&object["resource"]), text(&event["verb"]));
        let name = format!(
            "core/v1/namespaces/{}/{resource}/{}",
            text(&object["namespace"]),
            text(&object["name"])
        );
        let method = format!("io.k8s.core.v1.{resource}.{verb}");
        json!({
            "insertId": id, "timestamp": event["stageTimestamp"], "labels": event["annotations"],
            "receiveTimestamp": event["stageTimestamp"],
            "logName": "projects/shop/logs/cloudaudit.googleapis.com%2Factivity",
            "operation": {"id": id, "producer": "k8s.io", "first": true, "last": true},
            "resource": {"type": "k8s_cluster", "labels": {"cluster_name": "prod", "location": "europe-west1", "project_id": "shop"}},
            "protoPayload": {
                "@type": "type.googleapis.com/google.cloud.audit.AuditLog", "serviceName": "k8s.io",
                "methodName": method, "resourceName": name, "status": {"code": 0},
                "authenticationInfo": {"principalEmail": event["user"]["username"]},
                "authorizationInfo": [{"granted": true, "permission": method, "resource": name}],
                "requestMetadata": {"callerIp": event["sourceIPs"][0], "callerSuppliedUserAgent": event["userAgent"]},
            },
        })
    }

    /// Runs `tail` until it has stored `count` events, and returns the seconds that took.
    fn follow(
        &self,
        name: &str,
        source: &str,
        variable: (&str, String),
        count: usize,
    ) -> Result<f64> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut command = Command::new(&self.program);
        keep_from_clouds(&mut command);
        command.args(["tail", source, "--from=oldest", "--metrics-listen=127.0.0.1:0", "--output"]);
        let started = Instant::now();
        let mut child = command
            .arg(folder.path())
            .env(variable.0, variable.1)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut said =
            BufReader::new(child.stderr.take().context("no stderr")?).lines().map_while(Result::ok);
        let address =
            said.find_map(|line| Some(line.split_once("metrics on http://")?.1.to_owned()));
        let address = address.context("it did not start")?;
        std::thread::spawn(move || {
            said.filter(|it| it.contains("error")).for_each(|it| eprintln!("{it}"))
        });
        let mut peak = 0.0;
        let mut is_stopping = false;
        while child.try_wait()?.is_none() {
            peak = peak_megabytes(child.id()).unwrap_or(peak);
            if !is_stopping && delivered(&address).is_ok_and(|delivered| delivered >= count) {
                is_stopping = Command::new("sh")
                    .args(["-c", &format!("kill {}", child.id())])
                    .status()?
                    .success();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let seconds = started.elapsed().as_secs_f64();
        ensure!(child.wait()?.success(), "tail has failed");
        let mut rows = 0;
        for entry in walkdir::WalkDir::new(folder.path()) {
            let path = entry?.into_path();
            if path.extension().is_some_and(|it| it == "parquet") {
                rows += SerializedFileReader::new(std::fs::File::open(path)?)?
                    .metadata()
                    .file_metadata()
                    .num_rows();
            }
        }
        ensure!(rows as usize == count, "the dataset has {rows} of {count} events");
        println!(
            "{name}: {count} events in {seconds:.1} s, {:.0} a second, {peak:.0} MB",
            count as f64 / seconds
        );
        Ok(seconds)
    }

    fn pubsub(&self, count: usize) -> Result<()> {
        let mut topic = PubSub::default();
        (0..count).for_each(|number| topic.publish(&self.gke_entry(number).to_string()));
        let server = Server::with_latency(topic, LATENCY);
        let variable = ("PUBSUB_EMULATOR_HOST", server.address.to_string());
        self.follow("Pub/Sub", "pubsub://shop/audit", variable, count).map(drop)
    }

    /// The objects are Firehose's: gzipped records of a subscription, one object a minute.
    fn bucket(&self, count: usize) -> Result<()> {
        let (mut bucket, numbers) = (Bucket::default(), Vec::from_iter(0..count));
        for (age, numbers) in (0..).zip(numbers.chunks(EVENTS_IN_OBJECT)) {
            let mut object = Vec::new();
            for numbers in numbers.chunks(100) {
                let wrapped =
                    |it: &usize| json!({"id": "1", "timestamp": 1, "message": self.event(*it)});
                let events = Value::from_iter(numbers.iter().map(wrapped));
                let record = format!(r#"{{"messageType":"DATA_MESSAGE","logEvents":{events}}}"#);
                let mut member =
                    flate2::write::GzEncoder::new(&mut object, flate2::Compression::default());
                member.write_all(record.as_bytes())?;
            }
            let hour = timestamp(now_millis() - age * 60_000).strftime("%Y/%m/%d/%H");
            bucket.put(&format!("raw/{hour}/{age}"), object);
        }
        let server = Server::with_latency(bucket, LATENCY);
        self.follow("Bucket", "s3://audit/raw", ("AWS_ENDPOINT_URL", server.url()), count).map(drop)
    }

    fn cloudwatch(&self, count: usize, latency: Duration) -> Result<()> {
        let (mut logs, end) = (CloudWatch::default(), now_millis() - 16 * 60_000);
        for number in 0..count {
            logs.put(end - 5 * (count - number) as i64, &self.event(number));
        }
        let server = Server::with_latency(logs, latency);
        let name = format!("CloudWatch at {latency:?} a call");
        let seconds =
            self.follow(&name, "eks://prod", ("AWS_ENDPOINT_URL", server.url()), count)?;
        let logs = server.lock();
        let (rate, needed) = (logs.calls as f64 / seconds, logs.pages_needed());
        println!(
            "  {} calls for {needed} pages of events, {rate:.2} a second of the {CALLS_A_SECOND} allowed",
            logs.calls
        );
        Ok(())
    }
}

fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn delivered(address: &str) -> Result<usize> {
    let (mut stream, mut metrics) = (TcpStream::connect(address)?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\nhost: a\r\n\r\n")?;
    stream.read_to_string(&mut metrics)?;
    let line = metrics.lines().find(|line| line.starts_with("audit_proc_output_events_total"));
    Ok(line.and_then(|line| line.rsplit(' ').next()).context("no count of events")?.parse()?)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let count: usize = arguments.next().map_or(Ok(1_000_000), |count| count.parse())?;
    let program = arguments.next().unwrap_or(env!("CARGO_BIN_EXE_audit-proc").into());
    let log =
        std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/data/metadata.log.zst"))?;
    let recorded = String::from_utf8(zstd::decode_all(log)?)?.lines().map(String::from).collect();
    let bench = Bench { program, recorded };
    bench.pubsub(count)?;
    bench.bucket(count)?;
    // The real one often takes a second for a page.
    [LATENCY, Duration::from_secs(1)].into_iter().try_for_each(|it| bench.cloudwatch(count / 4, it))
}

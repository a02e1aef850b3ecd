//! Managed clusters and the clouds' buckets. `tests/real/test_cloud*.py` have the tests that need
//! moto, Azurite, MinIO, botocore or the AWS command line.

mod cloudwatch;
mod credentials;
mod formats;
mod gcs;
mod outputs;
#[cfg(target_os = "linux")]
mod power;
mod prefix;
mod pubsub;
pub mod servers;

use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use self::servers::bucket::Bucket;
use self::servers::cloudwatch::CloudWatch;
use self::servers::http::Server;
use self::servers::pubsub::PubSub;
use crate::support::running::Running;
use crate::support::{Folder, Output, dataset, event, events, run_command, wait_until};
use crate::tail::crashes::{has_started, kills_and_seed};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

const TO_DATASET: &str = "--output out --flush-interval 20ms --poll-interval 20ms";

/// A folder to run in, and one server of each kind.
struct Cloud {
    folder: Folder,
    logs: Server<CloudWatch>,
    topic: Server<PubSub>,
    bucket: Server<Bucket>,
}

impl Cloud {
    fn new() -> Self {
        Self {
            folder: Folder::new(),
            logs: Server::start(CloudWatch::default()),
            topic: Server::start(PubSub::default()),
            bucket: Server::start(Bucket::default()),
        }
    }

    /// Takes a command line whose arguments have no spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = self.folder.command(&Vec::from_iter(line.split(' ')));
        command.envs([
            ("AWS_ENDPOINT_URL", self.bucket.url()),
            ("AWS_ENDPOINT_URL_CLOUDWATCH_LOGS", self.logs.url()),
            ("AUDIT_PROC_CLOUDWATCH_CALLS_PER_SECOND", "1000".into()),
            ("GOOGLE_BASE_URL", self.bucket.url()),
            ("PUBSUB_EMULATOR_HOST", self.topic.address.to_string()),
        ]);
        command
    }

    fn run(&self, line: &str) -> Output {
        run_command(&mut self.command(line), b"")
    }

    /// Returns once `tail` has taken its starting point.
    fn tail(&self, line: &str) -> Running {
        let running =
            Running::start(&mut self.command(&format!("tail {line} --metrics-listen 127.0.0.1:0")));
        running.wait_for("following ");
        running
    }

    fn stored(&self) -> Vec<u64> {
        dataset::numbers(&self.folder.path("out"))
    }

    #[track_caller]
    fn wait_until_stored(&self, numbers: Range<u64>) {
        wait_until(&format!("{numbers:?} are stored"), || {
            let stored = self.stored();
            numbers.clone().all(|number| stored.binary_search(&number).is_ok())
        });
    }

    /// The causes of the gaps that the dataset's manifest has.
    fn gaps(&self) -> Vec<String> {
        let files = walkdir::WalkDir::new(self.folder.path("out/_manifest")).sort_by_file_name();
        let texts = files.into_iter().flatten().filter_map(|it| std::fs::read(it.path()).ok());
        let records = texts.filter_map(|text| {
            serde_json::Deserializer::from_slice(&text).into_iter::<Value>().next()?.ok()
        });
        let gaps =
            records.flat_map(|record| record["gaps"].as_array().cloned().unwrap_or_default());
        gaps.map(|gap| gap["cause"].as_str().unwrap().to_owned()).collect()
    }

    /// Runs `tail` of `source` again and again, and ends it at a random moment or at a step of a
    /// commit. `work` is called before and during each run.
    fn kill_at_random(&self, source: &str, mut work: impl FnMut(&mut Rng)) {
        const STEPS: [&str; 7] = [
            "journal-synced",
            "spool-written",
            "spool-synced",
            "segment-removed",
            "files-staged",
            "record-saved",
            "journal-rewritten",
        ];
        let (kills, seed) = kills_and_seed();
        let mut random = Rng::with_seed(seed);
        for round in 0..kills as usize + STEPS.len() {
            work(&mut random);
            let mut command = self.command(&format!("tail {source} {TO_DATASET}"));
            let step = STEPS.get(round);
            command.envs(
                step.map(|step| ("AUDIT_PROC_ABORT_AT", format!("{step}:{}", 1 + round % 2))),
            );
            let mut running = Running::start(&mut command);
            wait_until("it has started", || has_started(&mut running));
            if let Some(step) = step {
                wait_until(&format!("it reaches {step}"), || {
                    work(&mut random);
                    std::thread::sleep(Duration::from_millis(50));
                    running.has_ended()
                });
                running.wait().exits(99);
                continue;
            }
            for _ in 0..3 {
                work(&mut random);
                std::thread::sleep(Duration::from_millis(random.u64(..150)));
            }
            assert!(!running.has_ended(), "{}", running.stderr());
            running.kill();
        }
    }
}

fn numbers_in(stdout: &[u8]) -> Vec<u64> {
    let whole = stdout.iter().rposition(|&byte| byte == b'\n').unwrap_or(0);
    let number = |event: &Value| event["auditID"].as_str().unwrap().parse().unwrap();
    events(&stdout[..whole]).iter().map(number).collect()
}

/// An event whose own time is `millis`.
fn event_at(number: u64, millis: i64) -> String {
    let time = format!("{:.6}", servers::timestamp(millis));
    event(number, json!({"requestReceivedTimestamp": time, "stageTimestamp": time})).to_string()
}

/// An entry of Cloud Logging, as GKE writes it.
fn gke_entry(number: u64) -> Value {
    json!({
        "insertId": format!("id-{number}"), "timestamp": "2026-03-01T12:00:00.000000Z",
        "logName": "projects/shop/logs/cloudaudit.googleapis.com%2Factivity",
        "operation": {"id": number.to_string(), "producer": "k8s.io", "first": true, "last": true},
        "protoPayload": {
            "serviceName": "k8s.io", "methodName": "io.k8s.core.v1.configmaps.update",
            "resourceName": "core/v1/namespaces/shop/configmaps/settings",
            "authenticationInfo": {"principalEmail": "alice@example.com"},
        },
    })
}

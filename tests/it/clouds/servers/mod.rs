//! Stand-ins for CloudWatch Logs, Pub/Sub and Cloud Storage, of which no faithful copy can be had.
//! They are written from the APIs' contracts, and misbehave in every way that those allow.
//! `benches/clouds/` uses them too.

pub mod bucket;
pub mod cloudwatch;
pub mod http;
pub mod pubsub;

use std::process::Command;

/// Nothing listens here.
const NOWHERE: &str = "127.0.0.1:1";

/// Takes away the credentials of whoever runs the tests, and points every cloud and every metadata
/// server at loopback.
pub fn keep_from_clouds(command: &mut Command) {
    const PREFIXES: [&str; 9] = [
        "AWS_",
        "AZURE_",
        "CLOUDSDK_",
        "GCE_",
        "GOOGLE_",
        "IDENTITY_",
        "PUBSUB_",
        "SERVICE_ACCOUNT",
        "AUDIT_PROC_CLOUDWATCH",
    ];
    for (name, _) in std::env::vars_os() {
        if PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    for name in
        ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"]
    {
        command.env(name, "/dev/null");
    }
    for name in
        ["AWS_ALLOW_HTTP", "AZURE_ALLOW_HTTP", "GOOGLE_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"]
    {
        command.env(name, "true");
    }
    for name in ["GCE_METADATA_HOST", "GCE_METADATA_IP", "PUBSUB_EMULATOR_HOST"] {
        command.env(name, NOWHERE);
    }
    let urls = [
        "AWS_ENDPOINT_URL",
        "AWS_METADATA_ENDPOINT",
        "AZURE_STORAGE_ENDPOINT",
        "GOOGLE_BASE_URL",
        "IDENTITY_ENDPOINT",
    ];
    command.envs(urls.map(|name| (name, format!("http://{NOWHERE}"))));
    command.envs([
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "eu-central-1"),
        ("AZURE_STORAGE_ACCOUNT", "test"),
        ("AZURE_STORAGE_KEY", "ZHVtbXk="),
        ("GOOGLE_BEARER_TOKEN", "dummy"),
        ("NO_PROXY", "*"),
    ]);
}

pub fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn timestamp(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap()
}

/// Decides which requests go wrong.
pub struct Faults {
    pub percent: u32,
    pub random: fastrand::Rng,
    /// The names of those that have happened.
    pub happened: std::collections::BTreeSet<&'static str>,
}

impl Default for Faults {
    fn default() -> Self {
        Self { percent: 0, random: fastrand::Rng::with_seed(1), happened: Default::default() }
    }
}

impl Faults {
    /// Whether the fault of this name happens now. Once faults are on, each takes its first chance.
    pub fn strikes(&mut self, name: &'static str) -> bool {
        let is_first = self.percent > 0 && !self.happened.contains(name);
        let strikes = is_first || self.random.u32(..100) < self.percent;
        self.happened.extend(strikes.then_some(name));
        strikes
    }
}

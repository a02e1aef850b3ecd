//! Which identity is used. The servers that hand out credentials are stand-ins too.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::Cloud;
use super::pubsub::SOURCE;
use super::servers::http::{Answer, Request, Server, Service};
use crate::support::running::Running;
use crate::support::{Output, numbered, run_command, wait_until};

/// Answers every request alike, and keeps the last one's `Authorization`.
struct Fixed(u16, String, Option<String>);

impl Service for Fixed {
    fn answer(&mut self, request: &Request) -> Option<Answer> {
        self.2 = request.headers.get("authorization").cloned();
        Some(Answer::new(self.0, &*self.1))
    }
}

fn printed_keys(id: &str, expiration: &str) -> String {
    let keys = json!({"Version": 1, "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": expiration});
    keys.to_string()
}

const FAR: &str = "2999-01-01T00:00:00Z";

impl Cloud {
    fn install(&self, program: &str, script: &str) {
        let name = format!("bin/{program}");
        self.folder.write(&name, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.folder.path(&name), PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    /// Has no keys in its variables, and finds no programs of the clouds but the test's own.
    fn without_keys(&self, line: &str) -> Command {
        let mut command = self.command(line);
        let removed = [
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_REGION",
            "AWS_CONFIG_FILE",
            "AWS_SHARED_CREDENTIALS_FILE",
            "GOOGLE_BEARER_TOKEN",
            "CLOUDSDK_CONFIG",
            "AZURE_STORAGE_KEY",
            "AZURE_CONFIG_DIR",
        ];
        removed.into_iter().for_each(|name| _ = command.env_remove(name));
        self.install("cat", r#"exec /bin/cat "$@""#);
        std::os::unix::fs::symlink("/bin/sh", self.folder.path("bin/sh")).ok();
        command.env("HOME", self.folder.path("")).env("PATH", self.folder.path("bin"));
        command
    }

    fn read_logs_with(&self, variables: &[(&str, &str)]) -> Output {
        run_command(
            self.without_keys("filter eks://prod --since 1h").envs(variables.iter().copied()),
            b"",
        )
    }

    /// The key ID and the region of the last call to CloudWatch.
    fn signer(&self) -> String {
        let header = self.logs.lock().last_authorization.clone();
        let scope = Vec::from_iter(header.split_once("Credential=").unwrap().1.split('/'));
        format!("{} {}", scope[0], scope[2])
    }
}

const CONFIG: &str = "[default]\nregion = us-east-2
[profile keys]\nregion = eu-west-1
[profile process]\nregion = eu-west-2\ncredential_process = cat keys.json
[profile sso]\nregion = eu-west-3\nsso_session = work
[profile empty]\nregion = eu-west-1\n";

const KEYS: &str = "[default]\naws_access_key_id = DEFAULT\naws_secret_access_key = s
[keys]\naws_access_key_id = KEYS\naws_secret_access_key = s\n";

fn with_profiles() -> Cloud {
    let cloud = Cloud::new();
    cloud.folder.write(".aws/config", CONFIG);
    cloud.folder.write(".aws/credentials", KEYS);
    cloud
}

#[test]
fn aws_profiles_give_their_keys_and_regions_to_cloudwatch_and_s3() {
    let cloud = with_profiles();
    cloud.folder.write("keys.json", printed_keys("PROCESS", FAR));
    cloud.install("aws", &format!("echo \"$@\" > asked; echo '{}'", printed_keys("SSO", FAR)));
    let profiles = [
        ("", "DEFAULT us-east-2"),
        ("keys", "KEYS eu-west-1"),
        ("process", "PROCESS eu-west-2"),
        ("sso", "SSO eu-west-3"),
    ];
    for (profile, signer) in profiles {
        cloud.read_logs_with(&[("AWS_PROFILE", profile)]).exits(0);
        assert_eq!(cloud.signer(), signer);
    }
    assert_eq!(
        cloud.folder.read("asked"),
        b"configure export-credentials --format process --profile=sso\n"
    );

    // As with AWS's own tools, variables come before a profile.
    let keys = [("AWS_ACCESS_KEY_ID", "OWN"), ("AWS_SECRET_ACCESS_KEY", "s")];
    cloud.read_logs_with(&[keys[0], keys[1], ("AWS_PROFILE", "keys")]).exits(0);
    assert_eq!(cloud.signer(), "OWN eu-west-1");

    cloud.bucket.lock().put("a", numbered([0]));
    run_command(cloud.without_keys("filter s3://audit").env("AWS_PROFILE", "keys"), b"").exits(0);
    assert!(cloud.bucket.lock().last_authorization.contains("Credential=KEYS/"));
}

#[test]
fn a_named_profile_that_cannot_be_used_never_falls_through_to_another_identity() {
    let cloud = with_profiles();
    let agent = Server::start(Fixed(200, printed_keys("POD", FAR), None));
    cloud.folder.write("token", "pod-token");
    cloud.folder.write("keys.json", r#"{"AccessKeyId": "A", "SecretAccessKey": ["hunter2"]}"#);
    let url = agent.url();
    let pod = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*url),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
    ];
    let refused = |profile, cause| {
        let output = cloud.read_logs_with(&[pod[0], pod[1], ("AWS_PROFILE", profile)]);
        assert!(!output.exits(2).says(cause).stderr.contains("hunter2"));
    };
    refused("missing", "the AWS profile missing is neither in");
    refused("empty", "cannot use the AWS profile empty: it has no keys");
    refused("process", "did not print JSON");
    refused("sso", "cannot run `aws configure export-credentials`");
    cloud.install("aws", "echo 'Token has expired' >&2; exit 255");
    refused("sso", "Token has expired");
    assert_eq!((cloud.logs.lock().calls, agent.lock().2.clone()), (0, None));

    // Without a profile, that other identity is there to be had.
    std::fs::remove_file(cloud.folder.path(".aws/credentials")).unwrap();
    cloud.read_logs_with(&pod).exits(0);
    assert_eq!((&*cloud.signer(), agent.lock().2.as_deref()), ("POD us-east-2", Some("pod-token")));
    cloud.read_logs_with(&[]).exits(2).says("there are no AWS credentials");
}

#[test]
fn keys_that_expire_are_fetched_again() {
    let cloud = with_profiles();
    cloud.folder.write("keys.json", printed_keys("FIRST", "2020-01-01T00:00:00+00:00"));
    let mut command = cloud.without_keys("tail eks://prod --poll-interval 100ms");
    let running = Running::start(command.env("AWS_PROFILE", "process"));
    running.wait_for("following");
    assert_eq!(cloud.signer(), "FIRST eu-west-2");
    cloud.folder.write("keys.json", printed_keys("SECOND", FAR));
    wait_until("the new keys are used", || cloud.signer() == "SECOND eu-west-2");
}

#[test]
fn googles_token_comes_from_the_metadata_server_or_gcloud_and_serves_both_apis() {
    let cloud = Cloud::new();
    cloud.bucket.lock().put("a", numbered([0]));
    let metadata = Server::start(Fixed(
        200,
        r#"{"access_token":"of-workload","expires_in":3600}"#.into(),
        None,
    ));
    let uses = |token: &str| {
        let [mut reading, mut pulling] =
            ["filter gs://audit", &format!("tail {SOURCE}")].map(|it| cloud.without_keys(it));
        for command in [&mut reading, &mut pulling] {
            command.env("GCE_METADATA_HOST", metadata.address.to_string());
            command.env("CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB", cloud.topic.url());
        }
        run_command(&mut reading, b"").exits(0);
        let running = Running::start(pulling.env_remove("PUBSUB_EMULATOR_HOST"));
        running.wait_for("following");
        wait_until("it has called", || {
            cloud.topic.lock().last_authorization == Some(format!("Bearer {token}"))
        });
        assert_eq!(cloud.bucket.lock().last_authorization, format!("Bearer {token}"));
    };
    uses("of-workload");
    cloud.folder.write(".config/gcloud/credentials.db", "");
    cloud.install("gcloud", "echo of-login");
    uses("of-login");
    cloud.install("gcloud", "echo 'Reauthentication failed' >&2; exit 1");
    run_command(&mut cloud.without_keys("filter gs://audit"), b"")
        .exits(2)
        .says("Reauthentication failed");
    let mut named = cloud.without_keys("filter gs://audit");
    run_command(named.env("GOOGLE_APPLICATION_CREDENTIALS", "missing.json"), b"")
        .exits(2)
        .says("missing.json");
}

#[test]
fn azures_token_comes_from_its_command_line_or_a_workload_identity() {
    let cloud = Cloud::new();
    let refusal = "<Error><Code>AuthorizationPermissionMismatch</Code></Error>";
    let blobs = Server::start(Fixed(403, refusal.into(), None));
    let sent_with = |variables: &[(&str, &str)]| {
        let mut command = cloud.without_keys("filter az://logs");
        command.env("AZURE_STORAGE_ENDPOINT", blobs.url()).envs(variables.iter().copied());
        run_command(&mut command, b"").exits(2).says("needs the role Storage Blob Data Reader");
        blobs.lock().2.take().unwrap()
    };
    cloud.folder.write(".azure/azureProfile.json", r#"{"subscriptions": [{"tenantId": "t"}]}"#);
    let token = json!({"accessToken": "of-login", "expiresOn": "2099-01-01 00:00:00.000000", "expires_on": 4_070_908_800_u64, "tokenType": "Bearer"});
    cloud.install("az", &format!("echo '{token}'"));
    assert_eq!(sent_with(&[]), "Bearer of-login");
    assert!(sent_with(&[("AZURE_STORAGE_KEY", "ZHVtbXk=")]).starts_with("SharedKey test:"));

    let entra = Server::start(Fixed(
        200,
        r#"{"access_token":"of-workload","expires_in":3600}"#.into(),
        None,
    ));
    cloud.folder.write("token", "federated");
    let workload = [
        ("AZURE_AUTHORITY_HOST", &*entra.url()),
        ("AZURE_CLIENT_ID", "c"),
        ("AZURE_TENANT_ID", "t"),
        ("AZURE_FEDERATED_TOKEN_FILE", "token"),
    ];
    assert_eq!(sent_with(&workload), "Bearer of-workload");
    let mut nameless = cloud.command("filter az://logs");
    run_command(nameless.env_remove("AZURE_STORAGE_ACCOUNT"), b"")
        .exits(2)
        .says("AZURE_STORAGE_ACCOUNT");
}

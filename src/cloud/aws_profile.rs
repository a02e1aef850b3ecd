//! A profile in `~/.aws`. Keys and `credential_process` are handled here. Whatever needs a login or
//! a chain of roles is left to the AWS command line, which keeps the cache that those rely on.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use super::renewed::output_of;
use super::variable;
use crate::sys::disk;

/// The settings that only the AWS command line can act on.
const NEEDS_COMMAND_LINE: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// Tools such as saml2aws replace the keys in the file, so it is read again after this long.
const REREAD_AFTER: Duration = Duration::from_secs(30);

const RENEW_BEFORE_EXPIRY: Duration = Duration::from_secs(300);
const SHORTEST_USE: Duration = Duration::from_secs(5);
const LONGEST_USE: Duration = Duration::from_secs(24 * 3600);

pub struct AwsProfile {
    pub name: String,
    settings: HashMap<String, String>,
}

/// What `credential_process` and `aws configure export-credentials` print.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PrintedKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl AwsProfile {
    /// `None` if neither the config file nor the credentials file has the profile.
    pub fn read(name: &str) -> Result<Option<Self>> {
        let mut settings = None::<HashMap<_, _>>;
        let in_config: &[&[&str]] = match name {
            "default" => &[&["default"], &["profile", "default"]],
            _ => &[&["profile", name]],
        };
        for (path, headings) in files().into_iter().zip([in_config, &[&[name]]]) {
            let Some(text) = path.map(|path| disk::read(&path)).transpose()?.flatten() else {
                continue;
            };
            if let Some(found) = section(&String::from_utf8_lossy(&text), headings) {
                settings.get_or_insert_default().extend(found);
            }
        }
        Ok(settings.map(|settings| Self { name: name.to_owned(), settings }))
    }

    pub fn read_named(name: &str) -> Result<Self> {
        Self::read(name)?.with_context(|| {
            let [config, credentials] = files().map(Option::unwrap_or_default);
            let (config, credentials) = (config.display(), credentials.display());
            format!("the AWS profile {name} is neither in {config} nor in {credentials}")
        })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.settings.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn needs_command_line(&self) -> bool {
        NEEDS_COMMAND_LINE.iter().any(|key| self.get(key).is_some())
    }

    pub fn has_credentials(&self) -> bool {
        let own = ["aws_access_key_id", "credential_process"];
        self.needs_command_line() || own.iter().any(|key| self.get(key).is_some())
    }

    /// Returns the keys, and the time for which they may be used.
    pub fn credentials(&self) -> Result<(AwsCredential, Duration)> {
        if self.needs_command_line() {
            let arguments = ["configure", "export-credentials", "--format", "process"];
            let mut command = Command::new("aws");
            command.args(arguments).arg(format!("--profile={}", self.name));
            return printed_keys("`aws configure export-credentials` (AWS CLI 2)", &mut command);
        }
        if let Some(key_id) = self.get("aws_access_key_id") {
            let secret_key = self.get("aws_secret_access_key");
            let secret_key = secret_key.context("it has no aws_secret_access_key")?;
            let token = self.get("aws_session_token");
            return Ok((AwsCredential { key_id, secret_key, token }, REREAD_AFTER));
        }
        // The command line would go on to the role of the machine, which is another identity.
        let Some(program) = self.get("credential_process") else {
            bail!("it has no keys, role_arn, SSO session or credential_process");
        };
        printed_keys("its credential_process", Command::new("sh").args(["-c", &program]))
    }
}

/// The paths of the config file and the credentials file.
fn files() -> [Option<PathBuf>; 2] {
    [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")].map(
        |(moved_by, name)| match variable(moved_by) {
            Some(path) => Some(path.into()),
            // A service's account often has a home that it may not look into.
            None => Some(std::env::home_dir()?.join(".aws").join(name)).filter(|it| it.exists()),
        },
    )
}

/// The settings under a heading of an INI file. Each of `headings` is given as its words.
fn section(text: &str, headings: &[&[&str]]) -> Option<HashMap<String, String>> {
    let (mut found, mut is_inside) = (None::<HashMap<_, _>>, false);
    let mut last_indent = usize::MAX;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            let heading = heading.replace(['"', '\''], "");
            is_inside = headings.iter().any(|it| it.join(" ") == heading.trim());
            last_indent = usize::MAX;
            if is_inside {
                found.get_or_insert_default();
            }
        // Lines that are indented further belong to the setting above them, such as `s3 =`.
        } else if is_inside
            && indent <= last_indent
            && let Some((key, value)) = line.split_once('=')
        {
            last_indent = indent;
            found.get_or_insert_default().insert(key.trim().to_lowercase(), value.trim().into());
        }
    }
    found
}

fn printed_keys(name: &str, command: &mut Command) -> Result<(AwsCredential, Duration)> {
    // The parser's message could quote a key.
    let keys: PrintedKeys = serde_json::from_slice(&output_of(name, command)?)
        .map_err(|_| anyhow!("{name} did not print JSON with AccessKeyId and SecretAccessKey"))?;
    let left = keys.expiration.map_or(LONGEST_USE, |expiry| {
        expiry.duration_since(Timestamp::now()).try_into().unwrap_or_default()
    });
    let credential = AwsCredential {
        key_id: keys.access_key_id,
        secret_key: keys.secret_access_key,
        token: keys.session_token,
    };
    Ok((credential, left.saturating_sub(RENEW_BEFORE_EXPIRY).clamp(SHORTEST_USE, LONGEST_USE)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_has_only_its_own_settings() {
        let text = "[default]\nregion=a\n[profile prod] # ours\n  Region = b\n  s3 =\n    \
                    region = c\n; region = d\n  output = x=y\n[profile prod2]\nregion = e";
        let found = section(text, &[&["profile", "prod"]]).unwrap();
        assert_eq!((&*found["region"], &*found["output"], found.len()), ("b", "x=y", 3));
        assert_eq!(section(text, &[&["prod"]]), None);
    }
}

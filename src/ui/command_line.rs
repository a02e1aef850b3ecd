//! The command that gives the same answer as a view.

use std::ffi::OsStr;
use std::path::PathBuf;

use crate::event::time::timestamp;
use crate::pipeline::RouteConfig;
use crate::untrusted::shell_word;

pub struct CommandLine(String);

impl CommandLine {
    /// `words` are the command and what stands before its inputs.
    pub fn new(words: &[&str], inputs: &[PathBuf]) -> Self {
        let inputs = inputs.iter().map(|input| shell_word(&input.to_string_lossy()));
        let words = words.iter().map(|word| shell_word(word)).chain(inputs);
        Self(words.fold("audit-proc".to_owned(), |line, word| line + " " + &word))
    }

    pub fn switch(self, name: &str, is_on: bool) -> Self {
        if is_on { Self(format!("{} --{name}", self.0)) } else { self }
    }

    /// Gives the flag once for each of `values`.
    pub fn flag(mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for value in values {
            let value = value.as_ref().to_string_lossy();
            // Standing alone, a value with a leading dash would pass for a flag.
            let gap = if value.starts_with('-') { '=' } else { ' ' };
            self.0 += &format!(" --{name}{gap}{}", shell_word(&value));
        }
        self
    }

    /// Adds the selectors, the policy and the redaction, and returns the whole line.
    pub fn with_route(mut self, route: &RouteConfig) -> String {
        let selectors = &route.selectors;
        for given in selectors.given() {
            match given.split_once('=') {
                Some(("since" | "until", _)) | None => {}
                Some((name, value)) => self = self.flag(name, [value]),
            }
        }
        let time = |micros| timestamp(micros).to_string();
        let line = self.flag("since", selectors.since.map(time));
        let line = line.flag("until", selectors.until.map(time)).flag("policy", &route.policy);
        line.flag("redact-pattern", &route.redact_patterns).switch("no-redact", !route.redacts()).0
    }
}

//! Selectors as text, before their patterns are parsed.

use anyhow::{Result, anyhow, ensure};
use regex::bytes::Regex;

use super::Selectors;
use super::pattern::{Address, Choice, Code, Glob, Resource, stage_pattern};

#[derive(Debug, Default, Clone)]
pub struct SelectorValues {
    pub user: Vec<String>,
    pub user_group: Vec<String>,
    pub verb: Vec<String>,
    pub namespace: Vec<String>,
    pub resource: Vec<String>,
    pub name: Vec<String>,
    pub stage: Vec<String>,
    pub code: Vec<String>,
    pub source_ip: Vec<String>,
    /// In microseconds, as is `until`.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub grep: Vec<String>,
}

impl SelectorValues {
    pub fn resolve(&self) -> Result<Selectors> {
        fn choice<P>(
            flag: &str,
            values: &[String],
            pattern: impl Fn(&str) -> Result<P, String>,
        ) -> Result<Choice<P>> {
            Choice::parse(values, pattern).map_err(|cause| anyhow!("--{flag} {cause}"))
        }
        let glob = |text: &str| Ok(Glob::new(text));
        let span = self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX);
        ensure!(span.start <= span.end, "--since is later than --until");
        Ok(Selectors {
            user: choice("user", &self.user, glob)?,
            user_group: choice("user-group", &self.user_group, glob)?,
            verb: choice("verb", &self.verb, glob)?,
            namespace: choice("namespace", &self.namespace, glob)?,
            resource: choice("resource", &self.resource, |text| Ok(Resource::new(text)))?,
            name: choice("name", &self.name, glob)?,
            stage: choice("stage", &self.stage, stage_pattern)?,
            code: choice("code", &self.code, Code::parse)?,
            source_ip: choice("source-ip", &self.source_ip, Address::parse)?,
            time: self.since.or(self.until).map(|_| span),
            grep: choice("grep", &self.grep, |text| {
                Regex::new(text).map_err(|error| error.to_string())
            })?,
        })
    }

    /// Each flag that is given with each of its values, in no order. A dataset stores their hash.
    pub fn given(&self) -> Vec<String> {
        let Self {
            user,
            user_group,
            verb,
            namespace,
            resource,
            name,
            stage,
            code,
            source_ip,
            since,
            until,
            grep,
        } = self;
        let lists = [
            ("user", user),
            ("user-group", user_group),
            ("verb", verb),
            ("namespace", namespace),
            ("resource", resource),
            ("name", name),
            ("stage", stage),
            ("code", code),
            ("source-ip", source_ip),
            ("grep", grep),
        ];
        let texts = lists
            .into_iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!("{flag}={value}")));
        let times = [("since", since), ("until", until)].into_iter();
        texts.chain(times.filter_map(|(flag, time)| Some(format!("{flag}={}", (*time)?)))).collect()
    }
}

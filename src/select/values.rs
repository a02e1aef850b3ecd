//! Selectors as text, before their patterns are parsed.

use anyhow::{Result, anyhow, ensure};

use super::Selectors;
use super::condition::Where;
use super::grep::GrepPattern;
use super::pattern::{Address, CodePattern, FlagValues, Glob, ResourcePattern, stage_pattern};
use super::selector::Selector;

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
    pub audit_id: Vec<String>,
    /// `since` and `until` are in microseconds.
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub credential: Vec<String>,
    pub grep: Vec<String>,
    pub conditions: Vec<String>,
}

impl SelectorValues {
    pub fn resolve(&self) -> Result<Selectors> {
        fn choice<P>(
            flag: &str,
            values: &[String],
            pattern: impl Fn(&str) -> Result<P, String>,
        ) -> Result<FlagValues<P>> {
            FlagValues::parse(values, pattern).map_err(|cause| anyhow!("--{flag} {cause}"))
        }
        let glob = |text: &str| Ok(Glob::new(text));
        let condition = |text: &String| {
            Where::parse(text).map_err(|cause| anyhow!("--where {text:?}: {cause}"))
        };
        let span = self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX);
        ensure!(span.start <= span.end, "--since is later than --until");
        Ok(Selectors {
            user: choice("user", &self.user, glob)?,
            user_group: choice("user-group", &self.user_group, glob)?,
            verb: choice("verb", &with_lower_case(&self.verb), glob)?,
            namespace: choice("namespace", &with_lower_case(&self.namespace), glob)?,
            resource: choice("resource", &self.resource, |text| Ok(ResourcePattern::new(text)))?,
            name: choice("name", &self.name, glob)?,
            stage: choice("stage", &self.stage, stage_pattern)?,
            code: choice("code", &self.code, CodePattern::parse)?,
            source_ip: choice("source-ip", &self.source_ip, Address::parse)?,
            audit_id: choice("audit-id", &self.audit_id, glob)?,
            credential: choice("credential", &self.credential, glob)?,
            time: self.since.or(self.until).map(|_| span),
            grep: choice("grep", &self.grep, GrepPattern::parse)?,
            conditions: self.conditions.iter().map(condition).collect::<Result<_>>()?,
            values: self.clone(),
            misses: None,
        })
    }

    /// Each flag that is given with each of its values, in no order. A dataset stores their hash.
    pub fn given(&self) -> Vec<String> {
        let texts = self.lists().into_iter().flat_map(|(selector, values)| {
            values.iter().map(move |value| format!("{}={value}", selector.flag()))
        });
        let times = [("since", self.since), ("until", self.until)].into_iter();
        texts.chain(times.filter_map(|(flag, time)| Some(format!("{flag}={}", time?)))).collect()
    }

    /// The values of every selector but the period.
    pub(super) fn lists(&self) -> Vec<(Selector, &[String])> {
        let lists = Selector::ALL.into_iter().filter(|&selector| selector != Selector::Time);
        lists.map(|selector| (selector, self.of(selector))).collect()
    }

    /// The values of one selector. Those of the period are no list.
    pub(super) fn of(&self, wanted: Selector) -> &[String] {
        match wanted {
            Selector::Verb => &self.verb,
            Selector::Stage => &self.stage,
            Selector::Resource => &self.resource,
            Selector::Name => &self.name,
            Selector::Namespace => &self.namespace,
            Selector::User => &self.user,
            Selector::UserGroup => &self.user_group,
            Selector::Code => &self.code,
            Selector::SourceIp => &self.source_ip,
            Selector::AuditId => &self.audit_id,
            Selector::Time => &[],
            Selector::Credential => &self.credential,
            Selector::Grep => &self.grep,
            Selector::Where => &self.conditions,
        }
    }
}

/// Verbs and namespaces are in lower case. A value stays as well, for a request that has it so.
fn with_lower_case(values: &[String]) -> Vec<String> {
    let lowered = values.iter().map(|value| value.to_ascii_lowercase());
    values.iter().cloned().chain(lowered.filter(|lower| !values.contains(lower))).collect()
}

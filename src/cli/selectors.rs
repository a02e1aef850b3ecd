//! The selector flags.

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use regex::bytes::Regex;

use super::units;
use crate::select::{Address, Choice, Code, Glob, Resource, Selectors, stage_pattern};

#[derive(clap::Args)]
#[command(
    next_help_heading = "Selectors (each can be repeated; * is a wildcard, a leading ! negates)"
)]
pub struct SelectorArgs {
    /// The caller, or the user it impersonated
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// A group of the caller
    #[arg(long, value_name = "NAME")]
    user_group: Vec<String>,
    /// The verb, as in get or create,delete
    #[arg(long, value_delimiter = ',')]
    verb: Vec<String>,
    /// The namespace that a policy would see; '' is cluster-wide
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    namespace: Vec<String>,
    /// As in pods (with its subresources), pods/exec or deployments.apps
    #[arg(long, value_delimiter = ',')]
    resource: Vec<String>,
    /// The object's name
    #[arg(long)]
    name: Vec<String>,
    /// RequestReceived, ResponseStarted, ResponseComplete or Panic
    #[arg(long, value_delimiter = ',')]
    stage: Vec<String>,
    /// The response status, as in 403 or 5xx
    #[arg(long, value_delimiter = ',')]
    code: Vec<String>,
    /// Any of the source addresses, as in 10.1.2.3 or 10.0.0.0/8
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    source_ip: Vec<String>,
    /// From this time on: RFC 3339, a UTC date, or how long ago, as in 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
    /// A regular expression on the event's JSON
    #[arg(long, value_name = "REGEX")]
    grep: Vec<String>,
}

/// In microseconds, rounded up, so that it compares with event times as the exact time would.
fn time(text: &str) -> Result<i64, String> {
    let parsed = if let Ok(ago) = units::duration(text) {
        Timestamp::now().checked_sub(ago)
    } else if text.len() <= "2026-03-01".len() {
        text.parse::<Date>().and_then(|date| Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)))
    } else {
        text.parse()
    };
    let micros = parsed.map(|time| (time.as_nanosecond() + 999).div_euclid(1000) as i64);
    micros.map_err(|error| {
        format!("expected a time such as 2026-03-01T12:00:00Z, a date, or a duration such as 2h ({error})")
    })
}

impl SelectorArgs {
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

    /// Each flag that is given with each of its values, in no order.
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

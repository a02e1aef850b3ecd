//! The selector flags.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::units;
use crate::route::select::SelectorValues;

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
pub(super) fn time(text: &str) -> Result<i64, String> {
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
    pub fn values(&self) -> SelectorValues {
        SelectorValues {
            user: self.user.clone(),
            user_group: self.user_group.clone(),
            verb: self.verb.clone(),
            namespace: self.namespace.clone(),
            resource: self.resource.clone(),
            name: self.name.clone(),
            stage: self.stage.clone(),
            code: self.code.clone(),
            source_ip: self.source_ip.clone(),
            since: self.since,
            until: self.until,
            grep: self.grep.clone(),
        }
    }
}

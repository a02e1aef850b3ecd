//! The parameters of a request. None of them can name an input.

use anyhow::{Context, Result};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

use crate::run::Processing;
use crate::ui::archive::Archive;

pub struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn parse(query: &str) -> Self {
        let decoded =
            |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into();
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        Self(pairs.map(|(name, value)| (decoded(name), decoded(value))).collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| format!("the request has no {name}"))
    }

    /// A time in microseconds.
    pub fn time(&self, name: &str) -> Result<Option<i64>> {
        let parse = |text: &str| {
            let time = text.parse::<Timestamp>().ok().map(Timestamp::as_microsecond);
            time.with_context(|| {
                format!("{name} is {text:?}, and no time like 2026-03-01T12:00:00Z")
            })
        };
        self.get(name).map(parse).transpose()
    }

    /// The scope of the command line, narrowed by `since`, `until` and each `where`.
    pub fn narrow(&self, archive: &Archive) -> Result<Processing> {
        let mut processing = archive.scope.clone();
        let selectors = &mut processing.route.selectors;
        selectors.conditions.extend(self.all("where").map(str::to_owned));
        selectors.since = selectors.since.max(self.time("since")?);
        let until = selectors.until.into_iter().chain(self.time("until")?).min();
        // A period outside the scope is empty, and no error.
        selectors.until = until.map(|until| until.max(selectors.since.unwrap_or(until)));
        Ok(processing)
    }
}

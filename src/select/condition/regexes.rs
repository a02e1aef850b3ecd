//! The regexes of all conditions, within one limit on their memory.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use regex::{Regex, RegexBuilder};

const MAX_BYTES: usize = 2 << 20;
const MAX_BYTES_IN_ALL: usize = 64 << 20;

/// The crate does not tell a regex's size. So it is built with ever larger limits, from this one on,
/// and counts as much as the first that is enough.
const MIN_BYTES: usize = 4 << 10;

/// Each thread has a cache for each regex that it has used. A regex that needs more gets slower.
const CACHE_BYTES: usize = 256 << 10;
const SMALL_CACHE_BYTES: usize = 16 << 10;
const REGEXES_WITH_FULL_CACHE: usize = 256;

/// A regex that is known by its source.
#[derive(Debug, Clone)]
pub struct SharedRegex(Arc<Regex>);

impl SharedRegex {
    pub fn source(&self) -> &str {
        self.0.as_str()
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for SharedRegex {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl Eq for SharedRegex {}

impl Hash for SharedRegex {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source().hash(state);
    }
}

/// Compiles each regex once, however many rules have it.
#[derive(Debug, Default)]
pub struct Regexes {
    by_source: HashMap<String, SharedRegex>,
    bytes: usize,
}

impl Regexes {
    pub fn compiled(&mut self, source: &str) -> Result<SharedRegex, String> {
        if let Some(known) = self.by_source.get(source) {
            return Ok(known.clone());
        }
        let is_early = self.by_source.len() < REGEXES_WITH_FULL_CACHE;
        let mut builder = RegexBuilder::new(source);
        builder.dfa_size_limit(if is_early { CACHE_BYTES } else { SMALL_CACHE_BYTES });
        let mut limit = MIN_BYTES;
        let regex = loop {
            if self.bytes + limit > MAX_BYTES_IN_ALL {
                // This refuses all further regexes at once.
                self.bytes = MAX_BYTES_IN_ALL;
                let limit = MAX_BYTES_IN_ALL >> 20;
                return Err(format!(
                    "all regexes together are over the limit of {limit} MiB once compiled"
                ));
            }
            match builder.size_limit(limit).build() {
                Ok(regex) => break SharedRegex(Arc::new(regex)),
                Err(regex::Error::CompiledTooBig(_)) if limit < MAX_BYTES => limit *= 2,
                Err(regex::Error::CompiledTooBig(_)) => {
                    // It has taken its time, and so counts too.
                    self.bytes += limit;
                    return Err(format!(
                        "the regex is over the limit of {} MiB once compiled",
                        MAX_BYTES >> 20
                    ));
                }
                Err(other) => {
                    // The lines before the last repeat the regex.
                    let text = other.to_string();
                    let cause =
                        text.lines().last().unwrap_or_default().trim_start_matches("error: ");
                    return Err(format!("invalid regex: {cause}"));
                }
            }
        };
        self.bytes += limit;
        self.by_source.insert(source.to_owned(), regex.clone());
        Ok(regex)
    }
}

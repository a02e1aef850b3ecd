//! Built-in regexes, which are compiled when they are first used.

pub type LazyRegex = std::sync::LazyLock<regex::bytes::Regex>;

/// Makes the value of a `static` [`LazyRegex`].
macro_rules! lazy_regex {
    ($pattern:expr) => {
        LazyRegex::new(|| regex::bytes::Regex::new($pattern).expect("the pattern is valid"))
    };
}

pub(super) use lazy_regex;

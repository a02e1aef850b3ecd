//! How many files the process may have open.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
});

/// Raises the soft limit to the hard one, where the system allows that.
pub fn raise_limit() {
    LazyLock::force(&LIMIT);
}

/// The limit after it has been raised.
pub fn limit() -> usize {
    *LIMIT
}

//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit, which is often 1,024, to the hard one. Returns the limit now in force.
pub fn raise_limit() -> u64 {
    let hard = getrlimit(Resource::Nofile).maximum;
    // Where this is refused, as on macOS for an unlimited hard limit, the old limit still serves.
    setrlimit(Resource::Nofile, Rlimit { current: hard, maximum: hard }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

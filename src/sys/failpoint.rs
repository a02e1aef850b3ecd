//! Named steps at which a test can cut the program off.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// In a debug build, `AUDIT_PROC_ABORT_AT=name:3` ends the process the third time it reaches the
/// step `name`, with no clean-up and exit status 99. A release build has none of this.
#[inline]
pub fn reach(step: &str) {
    static REACHED: AtomicU64 = AtomicU64::new(0);
    if cfg!(debug_assertions) && is_due("AUDIT_PROC_ABORT_AT", step, &REACHED) {
        signal_hook::low_level::exit(99);
    }
}

/// In a debug build, `AUDIT_PROC_PANIC_AT=name:3` makes the third thread to reach the step `name`
/// panic. It first stalls, as slow work would, so that the other threads run up against whatever it
/// holds.
#[inline]
pub fn may_panic(step: &str) {
    static REACHED: AtomicU64 = AtomicU64::new(0);
    if cfg!(debug_assertions) && is_due("AUDIT_PROC_PANIC_AT", step, &REACHED) {
        std::thread::sleep(Duration::from_secs(1));
        panic!("a test asked for a panic at {step}");
    }
}

fn is_due(variable: &str, step: &str, reached: &AtomicU64) -> bool {
    let Ok(setting) = std::env::var(variable) else { return false };
    let (name, count) = setting.split_once(':').unwrap_or((&setting, "1"));
    name == step && count.parse() == Ok(reached.fetch_add(1, Ordering::Relaxed) + 1)
}

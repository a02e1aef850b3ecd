//! Named steps at which a test can cut the program off.

/// In a debug build, `AUDIT_PROC_ABORT_AT=name:3` ends the process the third time it reaches the
/// step `name`, with no clean-up and exit status 99. A release build has none of this.
#[inline]
pub fn reach(step: &str) {
    if cfg!(debug_assertions) {
        abort_if_due(step);
    }
}

fn abort_if_due(step: &str) {
    use std::sync::atomic::{AtomicU64, Ordering};
    static REACHED: AtomicU64 = AtomicU64::new(0);

    let Ok(setting) = std::env::var("AUDIT_PROC_ABORT_AT") else { return };
    let (name, count) = setting.split_once(':').unwrap_or((&setting, "1"));
    if name == step && count.parse() == Ok(REACHED.fetch_add(1, Ordering::Relaxed) + 1) {
        signal_hook::low_level::exit(99);
    }
}

//! No file of Falco or Sigma rules and no `--where` panics or hangs, in loading or on events.

#![no_main]

use std::sync::LazyLock;

use audit_proc::{Event, Policy, harness};

static POLICY: LazyLock<Option<Policy>> = LazyLock::new(|| Policy::builtin("security"));

static EVENTS: LazyLock<Vec<Event>> = LazyLock::new(|| {
    let lines = include_str!("../../samples/audit.log").lines().filter(|line| line.len() < 4000);
    lines.step_by(20).map(|line| Event::parse(line.as_bytes()).unwrap()).collect()
});

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    harness::count_alerts(text, POLICY.as_ref(), &EVENTS).unwrap();

    let condition = String::from_utf8_lossy(text);
    let Some(holds) = harness::apply_where(&condition, &EVENTS) else { return };
    // This one may be refused, for being nested one level too deep.
    if let Some(opposite) = harness::apply_where(&format!("not ({condition})"), &EVENTS) {
        assert!(holds.iter().zip(opposite).all(|(holds, opposite)| *holds != opposite));
    }
});

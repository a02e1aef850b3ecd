//! Policies and redaction leave valid events, do all their work in one pass, and can be encoded.

#![no_main]

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use audit_proc::harness::{self, FilterHarness};
use audit_proc::{Event, Policy};

static FILTERS: LazyLock<[FilterHarness; 4]> = LazyLock::new(|| {
    let policy = |level| {
        let head = "apiVersion: audit.k8s.io/v1\nomitManagedFields: true\n";
        Some(Policy::parse(format!("{head}rules: [{{level: {level}}}]")).unwrap())
    };
    [
        FilterHarness::new(policy("Metadata"), None),
        FilterHarness::new(policy("Request"), None),
        FilterHarness::new(policy("RequestResponse"), Some(&[])),
        FilterHarness::new(None, Some(&["[0-9]{3}".to_owned()])),
    ]
    .map(Result::unwrap)
});

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let Ok(event) = Event::parse(line) else { return };
    if line.contains(&b'\n') {
        return;
    }
    for filter in &*FILTERS {
        let edited = filter.lines(line);
        serde_json::from_slice::<serde::de::IgnoredAny>(&edited).unwrap();
        Event::parse(&edited).unwrap();
        assert_eq!(
            filter.lines(&edited).escape_ascii().to_string(),
            edited.escape_ascii().to_string()
        );
    }
    // Encoding is by far the slowest part.
    if line.len().is_multiple_of(16) {
        harness::encode(&[event], NonZeroUsize::MIN).unwrap();
    }
});

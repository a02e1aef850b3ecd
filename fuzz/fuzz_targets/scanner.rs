//! The scanner takes exactly what serde_json takes when it skips a value.

#![no_main]

use audit_proc::{Event, harness};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok();
    assert_eq!(harness::is_json(text), is_json);
    assert!(is_json || Event::parse(text).is_err());

    // The same bytes where the event's own scan walks them.
    let event = [br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","#, text, b"}"].concat();
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&event).is_ok();
    match Event::parse(&event) {
        Ok(_) => assert!(is_json),
        Err(error) => assert!(!is_json || error.to_string().contains("no audit event"), "{error}"),
    }
});

//! Any `state.json` is either used or refused. It is never replaced in silence.

#![no_main]

use audit_proc::harness::read_spool;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // A fuzzer cannot guess a checksum, so the text is also tried as a record that has one.
    let as_record = |format: u32| {
        let checksum = crc32fast::hash(text);
        let head = format!(r#"{{"format":{format},"checksum":"{checksum:08x}","record":"#);
        [head.as_bytes(), text, b"}"].concat()
    };
    for content in [text.to_vec(), as_record(1), as_record(2)] {
        let state = tempfile::tempdir().unwrap();
        let path = state.path().join("state.json");
        std::fs::write(&path, &content).unwrap();
        if let Err(error) = read_spool(state.path()) {
            assert!(error.to_string().contains(&*state.path().to_string_lossy()), "{error}");
        }
        assert_eq!(std::fs::read(&path).unwrap(), content);
    }
});

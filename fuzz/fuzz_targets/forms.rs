//! Whatever a file holds, what comes out are events, which a second pass leaves as they are.

#![no_main]

use audit_proc::Event;
use audit_proc::harness::FilterHarness;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let filter = FilterHarness::new(None, None).unwrap();
    // The first is how `filter` reads, the second how `tail` does.
    for kept in [filter.file(file.path()).unwrap_or_default(), filter.lines(bytes)] {
        for line in kept.split_inclusive(|&byte| byte == b'\n') {
            Event::parse(line).unwrap();
        }
        assert_eq!(filter.lines(&kept).escape_ascii().to_string(), kept.escape_ascii().to_string());
    }
});

//! A frame that follows any bytes in a segment is still read, unless it lies inside a larger one.

#![no_main]

use audit_proc::harness::read_spool;

const PAYLOAD: &[u8] = b"{\"acknowledged\":true}\n";

fn frame(payload: &[u8]) -> Vec<u8> {
    let checked = [&(payload.len() as u32).to_le_bytes()[..], &[7; 16], payload].concat();
    [&b"\0APS"[..], &crc32fast::hash(&checked).to_le_bytes(), &checked].concat()
}

libfuzzer_sys::fuzz_target!(|damage: &[u8]| {
    let state = tempfile::tempdir().unwrap();
    read_spool(state.path()).unwrap();
    let (between, after) = damage.split_at(damage.len() * 3 / 4);
    let segment = [&frame(PAYLOAD), between, &frame(PAYLOAD), after].concat();
    std::fs::write(state.path().join(format!("spool/{:020}.seg", 0)), segment).unwrap();

    let read = read_spool(state.path()).unwrap();
    assert!(read.windows(PAYLOAD.len()).filter(|window| *window == PAYLOAD).count() >= 2);
    assert_eq!(read_spool(state.path()).unwrap(), read);
});

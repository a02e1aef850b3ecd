//! Whatever a Parquet file holds, reading it gives lines or an error, and a search misses nothing.
//! The seeds have no checksums, like any file that another program has written.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(audit_proc::harness::check_parquet_reading(bytes));
});

//! Any lines as messages, and as statements on the PostgreSQL wire.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(fuzzing)]
    livelite::server::fuzzing::take(bytes);
    _ = bytes;
});

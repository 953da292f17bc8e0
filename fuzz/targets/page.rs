//! Any bytes as a page of the database.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    #[cfg(fuzzing)]
    livelite::parse_page(bytes);
    _ = bytes;
});

//! The property test's schemas, queries and writes, steered by coverage.
#![no_main]

#[expect(dead_code, reason = "only the property test reads the tally")]
#[path = "../../tests/model/mod.rs"]
mod model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| drop(model::run(bytes)));

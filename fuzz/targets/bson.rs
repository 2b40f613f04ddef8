#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::allow_caught_panics(), |bytes| aggrow_fuzz::checks::bson(bytes));

#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("bson"), |bytes| aggrow_fuzz::checks::bson(bytes));

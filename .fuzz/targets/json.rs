#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("json"), |bytes| aggrow_fuzz::checks::json(bytes));

#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("pipeline"), |bytes| aggrow_fuzz::checks::pipeline(bytes));

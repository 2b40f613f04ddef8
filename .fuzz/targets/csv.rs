#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("csv"), |bytes| aggrow_fuzz::checks::csv(bytes));

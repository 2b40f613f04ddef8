#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("message"), |bytes| aggrow_fuzz::checks::message(bytes));

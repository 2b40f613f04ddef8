#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("layout"), |bytes| aggrow_fuzz::checks::layout(bytes));

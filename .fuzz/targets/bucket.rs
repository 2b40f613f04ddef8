#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("bucket"), |bytes| aggrow_fuzz::checks::bucket(bytes));

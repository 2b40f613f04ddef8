#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("archive"), |bytes| aggrow_fuzz::checks::archive(bytes));

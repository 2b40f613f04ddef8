#![no_main]

libfuzzer_sys::fuzz_target!(init: aggrow_fuzz::start("shell"), |bytes| aggrow_fuzz::checks::shell(bytes));

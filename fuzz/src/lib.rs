//! What the fuzz targets share. The test suite compiles `checks` and `seeds` too, and runs them on damaged seeds.

pub mod checks;
pub mod seeds;

/// libFuzzer aborts at the start of any panic. The Parquet and Arrow libraries panic on some damage, and aggrow turns
/// that into an error, so only a panic that reaches the target counts.
pub fn allow_caught_panics() {
    std::panic::set_hook(Box::new(|panic| {
        if panic.location().is_none_or(|place| !place.file().contains("registry")) {
            eprintln!("{panic}");
        }
    }));
}

//! What the fuzz targets share. The test suite compiles `checks` and `seeds` too, and runs them on damaged seeds.

pub mod checks;
pub mod seeds;

use std::fs;
use std::path::Path;

/// Adds a target's seeds to its corpus.
pub fn start(name: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = root.join("corpus").join(name);
    fs::create_dir_all(&corpus).unwrap();
    let seeds = seeds::targets(&root.join(".."))
        .into_iter()
        .filter(|target| target.name == name);
    for (number, seed) in seeds.flat_map(|target| target.seeds).enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    // libFuzzer's own hook aborts at the start of any panic. The Parquet and Arrow libraries panic on some damage, and
    // aggrow turns that into an error, so only a panic that reaches the target counts.
    std::panic::set_hook(Box::new(|panic| {
        if panic
            .location()
            .is_none_or(|place| !place.file().contains("registry"))
        {
            eprintln!("{panic}");
        }
    }));
}

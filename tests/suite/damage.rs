//! The checks of the fuzz targets, on their seeds with seeded damage.

#[path = "../../.fuzz/src/checks.rs"]
mod checks;
#[path = "../../.fuzz/src/seeds.rs"]
mod seeds;

use fastrand::Rng;

use crate::harness::repository;

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let [at, other] = [(); 2].map(|()| rng.usize(..bytes.len()));
    match rng.u8(..5) {
        0 => bytes[at] = rng.u8(..),
        1 => bytes[at] ^= 1 << rng.u8(..8),
        2 => bytes[at] = bytes[other],
        3 => bytes.insert(at, bytes[other]),
        _ => drop(bytes.drain(at.max(1)..bytes.len().min(at + 3))),
    }
}

#[test]
fn damaged_seeds_pass_the_checks_of_the_fuzz_targets() {
    let mut rng = Rng::with_seed(7);
    for target in seeds::targets(&repository("")) {
        for round in 0..250 {
            let mut bytes = target.seeds[rng.usize(..target.seeds.len())].clone();
            for _ in 0..round % 4 {
                damage(&mut bytes, &mut rng);
            }
            let outcome = std::panic::catch_unwind(|| (target.check)(&bytes));
            assert!(
                outcome.is_ok(),
                "{}: b\"{}\"",
                target.name,
                bytes.escape_ascii()
            );
        }
    }
}

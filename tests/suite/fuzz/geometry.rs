//! Random shapes and points against a real mongod: which of them are valid, which lie in a region, and how far they are.

use aggrow::{Catalog, Engine};
use aggrow_compare::{Server, Verdict};
use aggrow_value::{Arena, Value, text};
use fastrand::Rng;

use super::places::Places;
use super::{reload, seeds, verdict};
use crate::harness::{engine, run};
use crate::mongod::Mongod;

const DOCUMENTS: usize = 1000;
const QUERIES: usize = 30;

/// Only a valid location passes this.
const EVERYWHERE: &str = "{$match: {place: {$geoWithin: {$centerSphere: [[0, 0], 4]}}}}";

/// Each seed is 1,000 documents, and the usual ones are five.
#[test]
#[ignore = "it needs a mongod"]
fn random_shapes_agree_with_mongodb() {
    let mongod = Mongod::start();
    let mut server = Server::connect(&mongod.uri, None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(2, 300);
    let mut matched = 0;
    for seed in seeds(5) {
        let mut rng = Rng::with_seed(seed);
        let mut places = Places(&mut rng);
        let arena = Arena::new();
        let written = Vec::from_iter(
            (0..DOCUMENTS).map(|id| format!("{{_id: {id}, place: {}}}", places.location())),
        );
        let all = Vec::from_iter(written.iter().map(|own| text::parse(own, &arena).unwrap()));
        let mut catalog = reload(&mut server, folder.path(), &all);
        let mut check = |server: &mut Server, catalog: &_, stages: &[String]| {
            let found = verdict(server, &engine, catalog, stages);
            assert!(
                matches!(found.name(), "identical" | "equivalent")
                    || matches!(found, Verdict::SameError(_)),
                "seed {seed}: {found:?}\n{stages:?}"
            );
            let ids = answer(&engine, catalog, stages);
            matched += ids.len();
            ids
        };
        let only_id = "{$project: {_id: 1}}".to_owned();
        for _ in 0..QUERIES {
            let condition = format!("{{$match: {{place: {}}}}}", places.condition());
            check(&mut server, &catalog, &[condition, only_id.clone()]);
        }

        // MongoDB measures only with an index, which takes only valid locations.
        let valid = check(&mut server, &catalog, &[EVERYWHERE.to_owned(), only_id]);
        assert!(
            (DOCUMENTS / 2..DOCUMENTS).contains(&valid.len()),
            "{} are valid",
            valid.len()
        );
        let valid: Vec<Value<'_>> = valid.iter().map(|&id| all[id]).collect();
        catalog = reload(&mut server, folder.path(), &valid);
        for limit in [10, DOCUMENTS] {
            let stages = [
                format!(
                    "{{$geoNear: {{near: {}, key: 'place', distanceField: 'metres'}}}}",
                    places.point()
                ),
                format!("{{$limit: {limit}}}"),
                "{$project: {metres: 1}}".to_owned(),
            ];
            check(&mut server, &catalog, &stages);
        }
    }
    assert!(matched > 10 * DOCUMENTS, "too few matched: {matched}");
}

/// The `_id` of each result; none if the query is invalid.
fn answer(engine: &Engine, catalog: &Catalog, stages: &[String]) -> Vec<usize> {
    let arena = Arena::new();
    let documents = run(engine, &super::text(stages), catalog, &arena).unwrap_or_default();
    let id = |document: &Value<'_>| document.get("_id").as_exact_i64().unwrap() as usize;
    documents.iter().map(id).collect()
}

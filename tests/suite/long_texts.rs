//! Pipelines with very many fields mean what short ones do, and no message repeats a long input.

use aggrow::{Catalog, Format, Pipeline};
use aggrow_value::{Arena, text};

use crate::harness::{catalog_of, engine, run, to_bson};

fn listed(count: usize, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(", ")
}

#[test]
fn an_error_keeps_its_place_and_its_cause_and_is_short() {
    let long = "x".repeat(200_000);
    let controls = "\\u0001".repeat(100_000);
    let numbers = listed(20_000, |number| number.to_string());
    let set =
        |expression: String| format!("[{{$documents: [{{}}]}}, {{$set: {{a: {expression}}}}}]");
    let path = ["a"; 1025].join(".");
    let cases = [
        (
            format!("[{{$documents: []}}, {{$match: {{'{path}': 1}}}}]"),
            5729100,
            "at most 1024 parts",
        ),
        (set(format!("{{$toInt: '{long}'}}")), 241, "int"),
        (set(format!("{{$toInt: '{controls}'}}")), 241, "int"),
        (set(format!("{{${long}: 1}}")), 168, "expression"),
        (set(format!("'$${long}'")), 17276, "is not defined"),
        (set(format!("'${long}.'")), 40353, "ends with a dot"),
        (set(long.clone()), 9, "a string needs quotes"),
        (
            format!("[{{$documents: []}}, {{$unset: [[{numbers}]]}}]"),
            31120,
            "takes paths",
        ),
    ];
    for (pipeline, code, cause) in cases {
        let error = run(&engine(1, 64), &pipeline, &Catalog::new(), &Arena::new()).unwrap_err();
        assert!(error.to_string().len() < 2000, "{code}");
        assert_eq!(error.code(), code, "{error}");
        assert!(error.message().contains(cause), "{error}");
        assert!(error.position().is_some(), "{error}");
    }
}

#[test]
fn warnings_are_short_and_few() {
    let folder = tempfile::tempdir().unwrap();
    let document = |value| format!("{{{}}}\n", listed(900, |at| format!(r#""f{at}": {value}"#)));
    let text = ["null", "true", "1"].map(document).concat();
    let catalog = catalog_of(folder.path(), "c.json", text.as_bytes());
    let query = engine(1, 64)
        .prepare(&Pipeline::from_text("[]"), &catalog)
        .unwrap();
    query.run().unwrap().write(Format::Csv, Vec::new()).unwrap();
    query.run().unwrap().batches().unwrap();
    let warnings = query.warnings();
    assert_eq!(warnings.len(), 22);
    assert!(warnings[0].len() < 2000 && warnings[0].ends_with("f899"));
    assert!(warnings[21].starts_with("880 more fields"));
}

#[test]
fn a_name_is_found_among_very_many() {
    let check = |stage: String| {
        let pipeline = format!("[{{$documents: [{{}}]}}, {stage}]");
        let arena = Arena::new();
        let answer = run(&engine(1, 64), &pipeline, &Catalog::new(), &arena);
        answer
            .map(|documents| documents[0].to_string())
            .map_err(|error| error.code())
    };
    let fields = listed(300, |at| format!("f{at}: {at}"));
    assert_eq!(
        check(format!("{{$set: {{{fields}, 'f250.a': 1}}}}")),
        Err(40176)
    );
    // Only BSON can have a name twice.
    let repeated = format!("{{$documents: [{{{fields}, f250: 1}}]}}");
    let command = to_bson(&[text::parse(&repeated, &Arena::new()).unwrap()]);
    let refusal = engine(1, 64).prepare(&Pipeline::from_bson(&command), &Catalog::new());
    assert_eq!(refusal.unwrap_err().code(), 16406);
    let inner = "{$let: {vars: {f250: 'inner'}, in: '$$f250'}}";
    let outer = format!("{{$let: {{vars: {{{fields}}}, in: [{inner}, '$$f250']}}}}");
    assert_eq!(
        check(format!("{{$set: {{a: {outer}}}}}")).unwrap(),
        "{ a: [ 'inner', 250 ] }"
    );
}

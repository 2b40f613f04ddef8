//! What a program that embeds aggrow does: its own collections, its own threads, and results in each form.

use std::cmp::Ordering;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use aggrow::bson::{Bson, Document, doc};
use aggrow::rayon::ThreadPoolBuilder;
use aggrow::{
    Catalog, Collection, Engine, Format, Pipeline, Query, Scan, Source, SourceBatches, SourceError,
};
use aggrow_value::Arena;
use arrow::array::{
    ArrayRef, AsArray, Int16Array, Int32Array, IntervalYearMonthArray, LargeListViewArray,
    ListViewArray, RecordBatch, RunArray, StringArray,
};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;
use fastrand::Rng;

use crate::harness::{assert_same, converted, engine, engines, run, to_bson};
use crate::messy;

fn catalog_with(collection: Collection) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.set_input(collection);
    catalog
}

fn prepare(pipeline: &str, collection: Collection) -> Query {
    engine(2, 4)
        .prepare(&Pipeline::from_text(pipeline), &catalog_with(collection))
        .unwrap()
}

fn all(query: &Query) -> aggrow::Result<Vec<Document>> {
    query.run()?.documents().collect()
}

fn numbers(numbers: std::ops::Range<i32>) -> RecordBatch {
    RecordBatch::try_from_iter([(
        "n",
        Arc::new(Int32Array::from_iter_values(numbers)) as ArrayRef,
    )])
    .unwrap()
}

#[test]
fn collections_in_memory_give_the_answers_of_a_file() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let documents = messy::documents(&mut Rng::with_seed(3), 200, &arena);
    let file = messy::catalog(folder.path(), &documents);
    let arrow = FileReader::try_new(
        std::io::Cursor::new(converted(&engine(1, 64), &file, Format::Arrow)),
        None,
    );
    let whole: Vec<RecordBatch> = arrow.unwrap().map(Result::unwrap).collect();
    let batches = [
        whole[0].slice(0, 77),
        whole[0].slice(77, 0),
        whole[0].slice(77, 123),
    ];
    for pipeline in [
        "[]",
        "[{$sort: {b: -1}}, {$limit: 7}]",
        "[{$match: {rising: {$gt: 9}}}, {$sort: {g: 1, 'o.c': 1}}, {$skip: 3}, {$limit: 30}, {$project: {a: 1}}]",
        "[{$group: {_id: '$o.c', low: {$bottomN: {n: 2, sortBy: {b: 1}, output: '$a'}}}}]",
        "[{$count: 'n'}]",
    ] {
        let expected = run(&engine(1, 64), pipeline, &file, &arena).unwrap();
        for engine in engines() {
            for collection in [
                Collection::from_bson(to_bson(&documents)),
                Collection::from_batches(batches.clone()),
                Collection::from_reader(batches.clone().into_iter().map(Ok)),
            ] {
                assert_same(
                    &run(&engine, pipeline, &catalog_with(collection), &arena).unwrap(),
                    &expected,
                    pipeline,
                );
            }
        }
    }
}

#[test]
fn list_views_and_runs_are_read_as_their_values() {
    let item = Arc::new(Field::new("item", DataType::Int32, true));
    let items: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(3), Some(4)]));
    // The views overlap, are out of order, and the second is null.
    let present = Some(vec![true, false, true, true, true].into());
    let views = ListViewArray::new(
        item.clone(),
        vec![2, 0, 0, 4, 1].into(),
        vec![2, 1, 3, 0, 2].into(),
        items.clone(),
        present,
    );
    let large = LargeListViewArray::new(
        item,
        vec![3, 2, 0, 0, 0].into(),
        vec![1; 5].into(),
        items,
        None,
    );
    let names = StringArray::from(vec![Some("skipped"), Some("a"), None, Some("b")]);
    let runs = RunArray::try_new(&Int16Array::from(vec![1, 4, 5, 9]), &names).unwrap();
    let columns: [(_, ArrayRef); 3] = [
        ("v", Arc::new(views)),
        ("l", Arc::new(large)),
        ("r", Arc::new(runs.slice(2, 5))),
    ];
    let catalog = catalog_with(Collection::from_batches([RecordBatch::try_from_iter(
        columns,
    )
    .unwrap()]));
    let expected = "[{v: [3, 4], l: [4], r: 'a'}, {v: null, l: [3], r: 'a'}, {v: [1, null, 3], l: [1], r: null},
        {v: [], l: [1], r: 'b'}, {v: [null, 3], l: [1], r: 'b'}]";
    let arena = Arena::new();
    for engine in engines() {
        let documents = run(&engine, "[]", &catalog, &arena).unwrap();
        assert_same(
            &documents,
            crate::inputs::parse(expected, &arena),
            &format!("{engine:?}"),
        );
    }
}

#[test]
fn overlapping_list_views_may_hold_more_items_than_their_runs_can_count() {
    let runs = RunArray::try_new(
        &Int16Array::from(vec![50, 100]),
        &Int32Array::from(vec![1, 2]),
    )
    .unwrap();
    let runs: ArrayRef = Arc::new(runs);
    let item = Arc::new(Field::new("item", runs.data_type().clone(), true));
    let views: ArrayRef = Arc::new(ListViewArray::new(
        item,
        vec![10; 400].into(),
        vec![90; 400].into(),
        runs,
        None,
    ));
    let catalog = catalog_with(Collection::from_batches([RecordBatch::try_from_iter([(
        "v", views,
    )])
    .unwrap()]));
    let arena = Arena::new();
    let pipeline = "[{$group: {_id: {$sum: '$v'}, n: {$count: {}}}}]";
    let totals = run(&engine(1, 8192), pipeline, &catalog, &arena).unwrap();
    assert_same(
        &totals,
        crate::inputs::parse("[{_id: 140, n: 400}]", &arena),
        pipeline,
    );
}

#[test]
fn named_collections_join_and_are_listed() {
    let mut catalog = Catalog::new();
    catalog.set_collection(
        "names",
        Collection::from_documents([doc! {"n": 1, "name": "one"}]).unwrap(),
    );
    catalog.set_collection("numbers", Collection::from_batches([numbers(1..2)]));
    assert_eq!(catalog.collection_names().unwrap(), ["names", "numbers"]);
    let join =
        doc! {"$lookup": {"from": "names", "localField": "n", "foreignField": "n", "as": "j"}};
    let query = Engine::new().prepare(
        &Pipeline::from_stages([join])
            .unwrap()
            .with_collection("numbers"),
        &catalog,
    );
    assert_eq!(
        all(&query.unwrap()).unwrap(),
        [doc! {"n": 1, "j": [{"n": 1, "name": "one"}]}]
    );
}

#[test]
fn bad_input_names_its_place() {
    let message = |pipeline, collection| {
        all(&prepare(pipeline, collection))
            .unwrap_err()
            .message()
            .to_owned()
    };
    let odd: ArrayRef = Arc::new(IntervalYearMonthArray::from(vec![1]));
    let odd = RecordBatch::try_from_iter([("n", numbers(0..1).column(0).clone()), ("wait", odd)])
        .unwrap();
    let odd = Collection::from_batches([numbers(0..3), odd]);
    assert!(
        message("[]", odd.clone())
            .starts_with("the input, record batch 1: column \"wait\": BSON has no type")
    );
    assert_eq!(all(&prepare("[{$project: {n: 1}}]", odd)).unwrap().len(), 4);

    let failing = [
        Ok(numbers(0..3)),
        Err(ArrowError::ComputeError("the cable".into())),
    ];
    let query = prepare("[]", Collection::from_reader(failing.into_iter()));
    let results: Vec<_> = query.run().unwrap().documents().collect();
    assert_eq!(
        results.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, true, true, false]
    );
    assert!(
        results[3]
            .as_ref()
            .unwrap_err()
            .message()
            .ends_with("record batch 1: Compute error: the cable")
    );
    assert!(
        all(&query)
            .unwrap_err()
            .message()
            .ends_with("can be read only once")
    );

    let panicking = prepare(
        "[]",
        Collection::from_reader(std::iter::from_fn(|| panic!("on purpose"))),
    );
    assert_eq!(
        all(&panicking).unwrap_err().to_string(),
        "a panic stopped the query: on purpose (code 1)"
    );
    assert!(
        message("[]", Collection::from_bson([9, 0, 0, 0, 1]))
            .starts_with("the input, document at byte 0")
    );
    let error = Collection::from_documents([Bson::Document(doc! {}), Bson::Int32(1)]).unwrap_err();
    assert!(
        error.message().starts_with("the document at index 1"),
        "{error}"
    );
    let error = Engine::new()
        .prepare(&Pipeline::from_text("[{$limt: 1}]"), &Catalog::new())
        .unwrap_err();
    assert_eq!((error.code(), error.span()), (40324, Some(2..7)));
}

#[test]
fn a_source_learns_what_is_needed_and_is_read_no_further() {
    struct Endless(Arc<Mutex<Vec<Scan>>>);
    impl Source for Endless {
        fn scan(&self, scan: &Scan) -> Result<SourceBatches, SourceError> {
            self.0.lock().unwrap().push(scan.clone());
            Ok(Box::new((0..).map(|n| Ok(numbers(n..n + 1)))))
        }
    }
    let scans = Arc::new(Mutex::new(Vec::new()));
    let pipeline = "[{$match: {n: {$gte: 5}, x: null}}, {$limit: 1}, {$project: {n: 1, 'o.a': 1}}]";
    assert_eq!(
        all(&prepare(
            pipeline,
            Collection::from_source(Endless(scans.clone()))
        ))
        .unwrap(),
        [doc! {"n": 5}]
    );
    let scan = scans.lock().unwrap().remove(0);
    assert_eq!(
        [&["n"][..], &["o"], &["o", "b"], &["m"]].map(|path| scan.needs(path)),
        [true, true, false, false]
    );
    let [only] = scan.conditions() else {
        panic!("{scan:?}")
    };
    assert_eq!((&only.path[0][..], &only.value), ("n", &Bson::Int32(5)));
    assert_eq!(only.accepts, [Ordering::Equal, Ordering::Greater]);
}

#[test]
fn values_stay_values_and_can_be_replaced() {
    let pipeline = Pipeline::from_text(
        "db.aggregate([{$documents: [{v: '$$v', w: '$$w'}]}], {let: {v: 0, w: 1}})",
    );
    let query = Engine::new().prepare(&pipeline, &Catalog::new()).unwrap();
    for value in [Bson::from("$not.a.path"), doc! {"$add": [1, 2]}.into()] {
        assert_eq!(
            all(&query.with_values(&doc! {"v": &value}).unwrap()).unwrap(),
            [doc! {"v": value, "w": 1}]
        );
    }
}

#[test]
fn results_come_as_serde_types_and_as_arrow() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Priced {
        price: f64,
    }
    let documents = [
        doc! {"n": 1, "price": 2},
        doc! {"price": "free", "n": 2},
        doc! {"n": 3, "price": 0.5},
    ];
    let query = prepare("[]", Collection::from_documents(&documents).unwrap());
    let priced: Vec<_> = query
        .run()
        .unwrap()
        .deserialize()
        .map(|it| it.map_err(|error| error.code()))
        .collect();
    assert_eq!(
        priced,
        [
            Ok(Priced { price: 2.0 }),
            Err(14),
            Ok(Priced { price: 0.5 })
        ]
    );
    assert_eq!(
        query
            .run()
            .unwrap()
            .raw_documents()
            .nth(1)
            .unwrap()
            .unwrap()
            .get_str("price")
            .unwrap(),
        "free"
    );

    let batch = query
        .run()
        .unwrap()
        .batches()
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    let columns: Vec<_> = batch
        .schema_ref()
        .fields()
        .iter()
        .map(|it| (&**it.name(), it.data_type()))
        .collect();
    assert_eq!(
        columns,
        [
            ("n", &DataType::Int32),
            ("price", &DataType::Float64),
            ("price$string", &DataType::Utf8)
        ]
    );
    assert_eq!(
        Vec::from_iter(batch.column(1).as_primitive::<Float64Type>()),
        [Some(2.0), None, Some(0.5)]
    );
    assert_eq!(
        Vec::from_iter(batch.column(2).as_string::<i32>()),
        [None, Some("free"), None]
    );
    assert!(query.warnings()[0].starts_with("\"price\" has several types"));

    let many = engine(2, 500).prepare(
        &Pipeline::from_text("[]"),
        &catalog_with(Collection::from_batches([numbers(0..50_000)])),
    );
    let batches: Vec<_> = many
        .unwrap()
        .run()
        .unwrap()
        .batches()
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        arrow::compute::concat_batches(batches[0].schema_ref(), &batches).unwrap(),
        numbers(0..50_000)
    );
    let mut none = prepare("[]", Collection::from_batches([]))
        .run()
        .unwrap()
        .batches()
        .unwrap();
    assert!(none.schema().fields().is_empty() && none.next().is_none());
}

#[test]
fn with_a_schema_batches_stream_and_a_misfit_is_an_error() {
    let endless = (0..).map(|start| Ok(numbers(start..start + 1)));
    let schema = Arc::new(Schema::new(vec![
        Field::new("n", DataType::Int8, false),
        Field::new("absent", DataType::Utf8, true),
    ]));
    let results = prepare("[]", Collection::from_reader(endless))
        .run()
        .unwrap();
    let mut batches = results.batches_with_schema(schema.clone()).unwrap();
    for batch in batches.by_ref().take(128) {
        assert_eq!(batch.unwrap().schema(), schema);
    }
    let Some(Err(ArrowError::ExternalError(error))) = batches.next() else {
        panic!("128 is no Int8");
    };
    assert_eq!(error.downcast_ref::<aggrow::Error>().unwrap().code(), 14);
    assert!(batches.next().is_none());
}

#[test]
fn one_query_runs_on_many_threads_and_inside_the_callers_pool() {
    let pipeline =
        Pipeline::from_text("[{$sort: {n: -1}}, {$group: {_id: null, sum: {$sum: '$n'}}}]");
    let catalog = catalog_with(Collection::from_batches([numbers(0..1000)]));
    let expected = [doc! {"_id": null, "sum": 499_500}];
    for threads in [1, 3] {
        let pool = Arc::new(
            ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap(),
        );
        for engine in [engine(threads, 16), engine(1, 16).thread_pool(pool.clone())] {
            let ask = || {
                assert_eq!(
                    all(&engine.prepare(&pipeline, &catalog).unwrap()).unwrap(),
                    expected
                )
            };
            std::thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| (0..5).for_each(|_| ask()));
                }
            });
            pool.install(ask);
        }
    }
}

#[test]
fn a_waiting_thread_is_asked_whether_to_cancel() {
    let asked = Arc::new(AtomicUsize::new(0));
    let endless = std::iter::repeat_with(|| Ok(numbers(0..9)));
    let engine = Engine::new().cancel_when(move || asked.fetch_add(1, SeqCst) >= 2);
    let query = engine.prepare(
        &Pipeline::from_text("[{$count: 'n'}]"),
        &catalog_with(Collection::from_reader(endless)),
    );
    assert_eq!(
        query.and_then(|query| all(&query)).unwrap_err().code(),
        11601
    );
}

#[test]
fn the_deepest_pipeline_needs_little_of_the_callers_stack() {
    let deep = format!("{}'$n'{}", "{$abs: ".repeat(250), "}".repeat(250));
    let pipeline = format!(
        "[{{$set: {{n: {deep}}}}}, {}]",
        "{$set: {n: {$add: ['$n', 1]}}},".repeat(999)
    );
    let query = prepare(&pipeline, Collection::from_batches([numbers(-5..-4)]));
    assert!(query.explain().contains("$abs"));
    assert_eq!(all(&query).unwrap(), [doc! {"n": 1004}]);
}

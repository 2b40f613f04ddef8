//! Times the scan and the blocking operators over rows, groups, n and threads: `cargo bench [FILTER]`.

#[path = "../datasets/generator.rs"]
mod generator;

use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aggrow::{Catalog, Engine, Format, Pipeline};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Constant, Value, bson};
use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SMALL: i32 = 100_000;
const LARGE: i32 = 1_000_000;

/// Each leaves its result in `r`.
const BLOCKING_STAGES: &[(&str, &str)] = &[
    ("bucket", "{$bucket: {groupBy: '$amount', boundaries: [0, 10, 100], default: -1, output: {r: {$sum: 1}}}}"),
    ("bucket_auto", "{$bucketAuto: {groupBy: '$amount', buckets: 10, output: {r: {$avg: '$quantity'}}}}"),
    ("densify", "{$project: {r: {$multiply: ['$_id', 2]}}}, {$densify: {field: 'r', range: {step: 1, bounds: 'full'}}}"),
    ("facet", "{$facet: {r: [{$sortByCount: '$store'}], n: [{$count: 'n'}]}}, {$set: {r: ['$r.count', '$n.n']}}"),
    ("fill", "{$set: {r: '$amount'}}, {$fill: {partitionBy: '$store', sortBy: {_id: 1}, output: {r: {method: 'linear'}}}}"),
    (
        "graph_lookup",
        "{$graphLookup: {from: 'sales', startWith: '$customer', connectFromField: 'quantity', connectToField: '_id',
            maxDepth: 2, as: 'j'}}, {$set: {r: '$j.amount'}}",
    ),
    ("lookup", "{$lookup: {from: 'sales', localField: 'customer', foreignField: '_id', as: 'j'}}, {$set: {r: '$j.amount'}}"),
    (
        "lookup_pipeline",
        "{$lookup: {from: 'sales', let: {id: '$_id'}, as: 'r', pipeline: [{$match: {$expr: {$eq: ['$customer', '$$id']}}},
            {$sort: {amount: -1}}, {$limit: 2}, {$project: {amount: 1}}]}}",
    ),
    ("sample", "{$sample: {size: 1000}}, {$set: {r: '$amount'}}"),
    ("union", "{$unionWith: 'sales'}, {$set: {r: '$amount'}}"),
    (
        "window_bottom_n",
        "{$setWindowFields: {partitionBy: '$store', sortBy: {_id: 1}, output: {r: {
            $bottomN: {n: 3, sortBy: {amount: 1}, output: '$_id'}, window: {documents: [-1000, 0]}}}}}",
    ),
    ("window_sum", "{$setWindowFields: {sortBy: {_id: 1}, output: {r: {$sum: '$amount', window: {range: [-9000, 9000]}}}}}"),
];

struct Bench {
    criterion: Criterion,
    folder: tempfile::TempDir,
}

fn write_parquet(path: &Path, rows: i32) -> io::Result<()> {
    let mut sales = Vec::new();
    generator::generate(generator::sale, rows, 1, |sale| {
        sales.push(Constant::new(sale));
        io::Result::Ok(())
    })?;
    let values = |name: &'static str| sales.iter().map(move |sale| sale.get().get(name));
    let column = |name| -> (&str, ArrayRef) {
        match values(name).next() {
            Some(Value::Int(_)) => (
                name,
                Arc::new(Int32Array::from_iter(
                    values(name).map(|v| v.as_exact_i32()),
                )),
            ),
            Some(Value::Double(_)) => (
                name,
                Arc::new(Float64Array::from_iter(values(name).map(|v| v.as_f64()))),
            ),
            _ => (
                name,
                Arc::new(StringArray::from_iter(values(name).map(|v| v.as_str()))),
            ),
        }
    };
    let columns = [
        "_id", "region", "store", "item", "customer", "quantity", "amount",
    ]
    .map(column);
    let batch = RecordBatch::try_from_iter(columns).map_err(io::Error::other)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(50_000));
    let mut writer = ArrowWriter::try_new(
        File::create(path)?,
        batch.schema(),
        Some(properties.build()),
    )?;
    writer.write(&batch)?;
    Ok(writer.close().map(drop)?)
}

/// A file such as `sales.bson` with that many rows, written when it is first needed.
fn data(folder: &Path, name: &str, rows: i32) -> io::Result<PathBuf> {
    let path = folder.join(format!("{rows}-{name}"));
    if !path.exists() && name.ends_with(".parquet") {
        write_parquet(&path, rows)?;
    } else if !path.exists() {
        let mut bytes = Vec::new();
        generator::generate(
            if name.starts_with("movies") {
                generator::movie
            } else {
                generator::sale
            },
            rows,
            1,
            |document| {
                if name.ends_with(".bson") {
                    bson::write_value(&mut bytes, document);
                    return Ok(());
                }
                text::write_json(&mut bytes, document, JsonMode::Relaxed)
                    .map(|()| bytes.push(b'\n'))
            },
        )?;
        fs::write(&path, bytes)?;
    }
    Ok(path)
}

impl Bench {
    fn time(
        &mut self,
        family: &str,
        case: &str,
        file: &str,
        rows: i32,
        engine: &Engine,
        pipeline: &str,
    ) {
        let mut group = self.criterion.benchmark_group(family);
        group
            .throughput(Throughput::Elements(rows as u64))
            .sampling_mode(SamplingMode::Flat);
        group.bench_function(BenchmarkId::new(case, rows), |bencher| {
            let mut catalog = Catalog::new();
            let path = data(self.folder.path(), file, rows).unwrap();
            catalog
                .add_input(&path)
                .and(catalog.add_collection("sales", &path))
                .unwrap();
            let query = engine
                .prepare(&Pipeline::from_text(pipeline), &catalog)
                .unwrap();
            bencher.iter(|| {
                query
                    .run()
                    .unwrap()
                    .write(Format::Bson, io::sink())
                    .unwrap()
            });
        });
    }

    /// Times a pipeline on sales at two sizes. Equal throughputs mean that its cost is linear.
    fn scale(&mut self, family: &str, case: &str, pipeline: &str) {
        for rows in [SMALL, LARGE] {
            self.time(
                family,
                case,
                "sales.parquet",
                rows,
                &Engine::new(),
                pipeline,
            );
        }
    }
}

fn bottom_n(key: &str, n: usize) -> String {
    format!(
        "[{{$group: {{_id: '${key}', low: {{$bottomN: {{n: {n}, sortBy: {{amount: -1}}, output: '$_id'}}}}}}}}]"
    )
}

fn main() {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300));
    let criterion = criterion
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let mut bench = Bench {
        criterion,
        folder: tempfile::tempdir().unwrap(),
    };
    let total = "[{$group: {_id: null, total: {$sum: '$amount'}}}]";
    let sort = "[{$sort: {item: 1, amount: -1}}, {$project: {amount: 1}}]";

    for file in ["sales.parquet", "sales.bson", "sales.jsonl"] {
        bench.time("scan", file, file, LARGE, &Engine::new(), total);
    }
    for file in ["movies.bson", "movies.jsonl"] {
        bench.time(
            "scan",
            file,
            file,
            LARGE,
            &Engine::new(),
            "[{$group: {_id: null, mean: {$avg: '$imdb.rating'}}}]",
        );
    }
    for k in [10, 10_000] {
        bench.scale(
            "top_k",
            &format!("k={k}"),
            &format!("[{{$sort: {{amount: -1}}}}, {{$limit: {k}}}]"),
        );
    }
    for (key, n) in [("store", 3), ("store", 1000), ("item", 3), ("customer", 3)] {
        bench.scale("grouped_heaps", &format!("{key},n={n}"), &bottom_n(key, n));
    }
    for key in ["store", "item", "customer"] {
        bench.scale(
            "group",
            key,
            &format!("[{{$group: {{_id: '${key}', total: {{$sum: '$amount'}}}}}}]"),
        );
    }
    bench.scale("sort", "item,amount", sort);
    for (case, stage) in BLOCKING_STAGES {
        bench.scale(
            "stages",
            case,
            &format!("[{stage}, {{$group: {{_id: null, last: {{$last: '$r'}}}}}}]"),
        );
    }

    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    for threads in (0..)
        .map(|power| 1 << power)
        .take_while(|&threads| threads <= cores)
    {
        let engine = Engine::new().threads(NonZeroUsize::new(threads).unwrap());
        let cases = [
            ("scan", "sales.jsonl", total),
            ("heaps", "sales.parquet", &bottom_n("item", 3)),
            ("sort", "sales.parquet", sort),
        ];
        for (case, file, pipeline) in cases {
            bench.time(
                "threads",
                &format!("{case},threads={threads}"),
                file,
                LARGE,
                &engine,
                pipeline,
            );
        }
    }
    bench.criterion.final_summary();
}

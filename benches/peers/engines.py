"""Each engine as functions from one spelling of a question to its rows, or to a file of them."""

import json
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import bson
import duckdb
import polars as pl
import pyarrow.parquet
import pymongo
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument
from chdb import session
from questions import Question

Ask = Callable[[Any], list[Any]]

PLAIN = ["sales", "customers", "movies", "events"]
# How Polars and ClickHouse read a file with each ending.
SCANS: dict[str, Callable[[Path], pl.LazyFrame]] = {
    ".parquet": pl.scan_parquet,
    ".csv": pl.scan_csv,
    ".jsonl": pl.scan_ndjson,
    ".json.gz": pl.scan_ndjson,
}
CLICKHOUSE_FORMATS = {".parquet": "Parquet", ".csv": "CSVWithNames", ".jsonl": "JSONEachRow", ".json.gz": "JSONEachRow"}


@dataclass
class Engine:
    ask: Ask
    write: Callable[[Any, Path], object] | None = None


def ending(path: Path) -> str:
    return "".join(path.suffixes)


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def rows(table: Any) -> list[Any]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def in_memory(folder: Path) -> dict[str, Engine]:
    """The engines that take an Arrow table, on that of the sales. Polars converts it before it is timed."""
    import aggrow as package

    sales = pyarrow.parquet.read_table(folder / "sales.parquet")
    duck = duckdb.connect()
    frame = pl.DataFrame(sales)
    duck.execute("SET TimeZone = 'UTC'")
    duck.register("sales", sales)
    return {
        "duckdb": Engine(lambda sql: rows(duck.sql(sql).to_arrow_table())),
        "polars": Engine(lambda build: build(lambda _: frame.lazy()).collect().rows()),
        "aggrow": Engine(lambda question: package.aggregate(sales, question.pipeline).to_list()),
    }


def small_call() -> Ask:
    """A pipeline on 100 dicts, from Python to Python."""
    import aggrow as package

    sales = [{"_id": number, "store": f"store-{number % 7}", "amount": number * 1.5} for number in range(100)]
    return lambda question: package.aggregate(sales, question.pipeline).to_list()


def duckdb_on(files: dict[str, Path]) -> Engine:
    duck = duckdb.connect()
    duck.execute("SET TimeZone = 'UTC'; SET enable_external_file_cache = false; SET enable_progress_bar = false")
    for name, path in files.items():
        duck.execute(f"CREATE VIEW {name} AS FROM {quoted(path)}")
    return Engine(
        lambda sql: rows(duck.sql(sql).to_arrow_table()),
        lambda sql, target: duck.execute(f"COPY ({sql}) TO {quoted(target)}"),
    )


def clickhouse_on(files: dict[str, Path]) -> Engine:
    def table(path: Path) -> str:
        return f"file({quoted(path)}, {CLICKHOUSE_FORMATS[ending(path)]})"

    def on_files(sql: str) -> str:
        """Names the files in the query. Through a view, ClickHouse would read all of a nested column for one field."""
        return re.sub(rf"\b(FROM|JOIN) ({'|'.join(files)})\b", lambda at: f"{at[1]} {table(files[at[2]])}", sql)

    click = session.Session()
    click.query("SET use_query_condition_cache = 0, use_cache_for_count_from_files = 0")
    click.query("SET schema_inference_make_columns_nullable = 0")
    click.query("SET engine_file_truncate_on_insert = 1, output_format_parquet_compression_method = 'snappy'")
    return Engine(
        lambda sql: rows(click.query(on_files(sql), "ArrowTable")),
        lambda sql, target: click.query(f"INSERT INTO FUNCTION {table(target)} {on_files(sql)}"),
    )


def polars_on(files: dict[str, Path]) -> Engine:
    def scan(name: str) -> pl.LazyFrame:
        return SCANS[ending(files[name])](files[name])

    def write(build: Any, target: Path) -> None:
        if target.suffix == ".csv":
            build(scan).sink_csv(target)
        else:
            build(scan).sink_parquet(target, compression="snappy")

    return Engine(lambda build: build(scan).collect().rows(), write)


def file_peers(files: dict[str, Path]) -> dict[str, Engine]:
    """The peers, with a table for each file and their caches of files and of results turned off.

    All write Parquet with Snappy, as aggrow does.
    """
    return {"duckdb": duckdb_on(files), "clickhouse": clickhouse_on(files), "polars": polars_on(files)}


def mongodb(uri: str, folder: Path) -> Engine:
    """Loads what has changed into the database `aggrow_race`."""
    client: pymongo.MongoClient[dict[str, Any]] = pymongo.MongoClient(uri)
    if client.admin.command("buildInfo")["debug"]:
        raise SystemExit("this MongoDB is a debug build, whose times say nothing")
    database = client.aggrow_race
    for name in [*PLAIN, "movies_mixed"]:
        path = folder / f"{name}.bson"
        stamp = {"_id": name, "modified": path.stat().st_mtime_ns}
        if not database.loaded.find_one(stamp):
            database.drop_collection(name)
            with open(path, "rb") as dump:
                documents = bson.decode_file_iter(dump, CodecOptions(RawBSONDocument))
                while batch := list(islice(documents, 50_000)):
                    database[name].insert_many(batch)
            database.loaded.replace_one({"_id": name}, stamp, upsert=True)
    return Engine(lambda question: list(database[question.collection].aggregate(question.pipeline)))


def aggrow(binary: Path, files: dict[str, Path]) -> Engine:
    """A whole process for each question."""

    def run(question: Question, *flags: str) -> bytes:
        command = [str(binary), "run", json.dumps(question.pipeline), str(files[question.collection]), *flags]
        command += question.flags
        for name in (stage["$lookup"]["from"] for stage in question.pipeline if "$lookup" in stage):
            command += ["--collection", f"{name}={files[name]}"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    return Engine(
        lambda question: bson.decode_all(run(question, "--format", "bson")),
        lambda question, target: run(question, "--output", str(target)),
    )

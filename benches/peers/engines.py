"""Each engine as a function from one spelling of a question to its rows."""

import json
import subprocess
from collections.abc import Callable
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


def rows(table: Any) -> list[Any]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def in_memory(folder: Path) -> dict[str, Ask]:
    """The engines that take an Arrow table, on that of the sales. Polars converts it before it is timed."""
    import aggrow as package

    sales = pyarrow.parquet.read_table(folder / "sales.parquet")
    duck = duckdb.connect()
    frame = pl.DataFrame(sales)
    duck.execute("SET TimeZone = 'UTC'")
    duck.register("sales", sales)
    return {
        "duckdb": lambda sql: rows(duck.sql(sql).to_arrow_table()),
        "polars": lambda build: build(lambda _: frame.lazy()).collect().rows(),
        "aggrow": lambda question: package.aggregate(sales, question.pipeline).to_list(),
    }


def small_call() -> Ask:
    """A pipeline on 100 dicts, from Python to Python."""
    import aggrow as package

    sales = [{"_id": number, "store": f"store-{number % 7}", "amount": number * 1.5} for number in range(100)]
    return lambda question: package.aggregate(sales, question.pipeline).to_list()


def file_peers(folder: Path, form: str) -> dict[str, Ask]:
    """The peers that read that format, with their caches of files and of results turned off."""
    if form == "bson":
        return {}
    duck = duckdb.connect()
    click = session.Session()
    duck.execute("SET TimeZone = 'UTC'; SET enable_external_file_cache = false")
    click.query("SET use_query_condition_cache = 0, schema_inference_make_columns_nullable = 0")
    scan, click_format = (pl.scan_parquet, "Parquet") if form == "parquet" else (pl.scan_ndjson, "JSONEachRow")
    for name in PLAIN:
        path = str(folder / f"{name}.{form}").replace("'", "''")
        duck.execute(f"CREATE VIEW {name} AS FROM '{path}'")
        click.query(f"CREATE VIEW {name} AS SELECT * FROM file('{path}', {click_format})")
    return {
        "duckdb": lambda sql: rows(duck.sql(sql).to_arrow_table()),
        "clickhouse": lambda sql: rows(click.query(sql, "ArrowTable")),
        "polars": lambda build: build(lambda name: scan(folder / f"{name}.{form}")).collect().rows(),
    }


def mongodb(uri: str, folder: Path) -> Ask:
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
    return lambda question: list(database[question.collection].aggregate(question.pipeline))


def aggrow(binary: Path, folder: Path, form: str, *flags: str) -> Ask:
    """A whole process for each question. The mixed collection has no Parquet but the one that aggrow writes."""
    if form == "parquet":
        (folder / "movies_mixed.parquet").unlink(missing_ok=True)
        subprocess.run([binary, "convert", folder / "movies_mixed.bson", folder / "movies_mixed.parquet"], check=True)

    def ask(question: Question) -> list[Any]:
        command = [str(binary), "run", json.dumps(question.pipeline), str(folder / f"{question.collection}.{form}")]
        command += ["--collection", f"customers={folder}/customers.{form}", "--format", "bson", *flags]
        return bson.decode_all(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return ask

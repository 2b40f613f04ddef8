"""Times two jobs on a mongod's data: moving a live collection to Parquet, and a `$bottomN` on a dumped time series.

It writes to a database of its own on that mongod, and drops it.
"""

import argparse
import datetime as dt
import filecmp
import json
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import bson
import pymongo
from browse import Document, order
from pymongo.database import Database

DEVICES = 100
LOWEST = [
    {"$group": {"_id": "$device", "at": {"$bottomN": {"n": 3, "sortBy": {"celsius": -1, "at": 1}, "output": "$at"}}}}
]


def orders(count: int) -> Iterator[Document]:
    """With ObjectIds that rise, as a driver makes them."""
    chance = random.Random(1)
    return (order(chance) | {"_id": bson.ObjectId()} for _ in range(count))


def measurements(count: int) -> Iterator[Document]:
    chance = random.Random(2)
    for number in range(count):
        yield {
            "at": dt.datetime(2026, 1, 1) + dt.timedelta(seconds=number // DEVICES * 3),
            "device": f"device {number % DEVICES}",
            "celsius": round(chance.gauss(20, 5), 2),
            "humidity": chance.randrange(100),
            "state": chance.choice(["idle", "busy", "fault"]),
        }


def run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def report(jobs: dict[str, Callable[[], object]], repeats: int) -> None:
    """The jobs take turns."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
    for name, own in seconds.items():
        print(f"| {name} | {statistics.median(own):.2f} |")


def move(args: argparse.Namespace, database: Database[Document], uri: str, folder: Path) -> None:
    database.orders.insert_many(orders(args.documents))
    dumped = folder / database.name / "orders.bson"
    limit = ["--memory-limit", "256M"]

    def directly() -> None:
        run(args.aggrow, "convert", uri, "--from", "orders", folder / "live.parquet", *limit)

    def by_dump() -> None:
        run(args.mongodump, "--quiet", "--uri", uri, "--collection", "orders", "--out", folder)
        run(args.aggrow, "convert", dumped, folder / "dumped.parquet", *limit)

    report({"`convert` from the server": directly, "mongodump, and then `convert`": by_dump}, args.repeats)
    run(args.aggrow, "convert", folder / "live.parquet", folder / "back.bson", *limit)
    if not filecmp.cmp(dumped, folder / "back.bson", shallow=False):
        raise SystemExit("the documents differ from those of mongodump")


def rank(args: argparse.Namespace, database: Database[Document], uri: str, folder: Path) -> None:
    readings = database.create_collection("readings", timeseries={"timeField": "at", "metaField": "device"})
    readings.insert_many(measurements(args.measurements), ordered=False)
    run(args.mongodump, "--quiet", "--uri", uri, "--collection", "readings", "--out", folder)

    def ours() -> list[Document]:
        return bson.decode_all(
            run(args.aggrow, "run", json.dumps(LOWEST), folder, "--from", "readings", "--format", "bson")
        )

    def theirs() -> list[Document]:
        return list(readings.aggregate(LOWEST))

    if sorted(map(bson.encode, ours())) != sorted(map(bson.encode, theirs())):
        raise SystemExit("the answers differ")
    report({"`$bottomN` on the dump": ours, "`$bottomN` in MongoDB": theirs}, args.repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aggrow", default="target/release/aggrow")
    parser.add_argument("--mongodump", default="mongodump")
    parser.add_argument("--mongodb", metavar="URI", required=True, help="without a database or options")
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--measurements", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    client: pymongo.MongoClient[Document] = pymongo.MongoClient(args.mongodb)
    database = client[f"aggrow_sources_{uuid.uuid4().hex}"]
    print("| Job | Seconds |\n|---|--:|")
    try:
        for job in (move, rank):
            with tempfile.TemporaryDirectory() as folder:
                job(args, database, f"{args.mongodb.rstrip('/')}/{database.name}", Path(folder))
    finally:
        client.drop_database(database)


if __name__ == "__main__":
    main()

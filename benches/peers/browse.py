"""Times the reads of a GUI or an application, on `aggrow serve` and on a mongod with the same documents.

It writes to a database of its own on that mongod, and drops it.
"""

import argparse
import datetime as dt
import json
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bson
import pymongo
from pymongo.collection import Collection

Document = dict[str, Any]
Read = Callable[[Collection[Document], bson.ObjectId], object]

READS: dict[str, Read] = {
    "`findOne` by `_id`": lambda orders, key: orders.find_one({"_id": key}),
    "20 after an `_id`, sorted": lambda orders, key: list(orders.find({"_id": {"$gt": key}}).sort("_id").limit(20)),
    "The last 20 by `_id`": lambda orders, _: list(orders.find().sort("_id", -1).limit(20)),
    "20 after skipping 100,000": lambda orders, _: list(orders.find().skip(100_000).limit(20)),
    "`estimatedDocumentCount`": lambda orders, _: orders.estimated_document_count(),
    "`countDocuments({})`": lambda orders, _: orders.count_documents({}),
}


def order(chance: random.Random) -> Document:
    return {
        "_id": bson.ObjectId(chance.randbytes(12)),
        "customer": f"customer {chance.randrange(100_000)}",
        "at": dt.datetime(2024, 1, 1) + dt.timedelta(seconds=chance.randrange(30_000_000)),
        "lines": [{"item": chance.randrange(5000), "price": chance.randrange(9999) / 100} for _ in range(3)],
    }


def as_line(document: Document) -> str:
    wrapped = {"_id": {"$oid": str(document["_id"])}, "at": {"$date": f"{document['at'].isoformat()}Z"}}
    return json.dumps(document | wrapped) + "\n"


def milliseconds(read: Read, collection: Collection[Document], key: bson.ObjectId) -> tuple[float, object]:
    start = time.perf_counter()
    answer = read(collection, key)
    return (time.perf_counter() - start) * 1e3, answer


def report(collections: dict[str, Collection[Document]], keys: list[bson.ObjectId]) -> None:
    """The servers take turns at each key, and must agree."""
    print("| Read | " + " | ".join(collections) + " |")
    print("|---" * (len(collections) + 1) + "|")
    for name, read in READS.items():
        rounds = [[milliseconds(read, collection, key) for collection in collections.values()] for key in keys]
        if any(answer != own[0][1] for own in rounds for _, answer in own):
            raise SystemExit(f"the answers differ: {name}")
        columns = zip(*([spent for spent, _ in own] for own in rounds), strict=True)
        cells = [f"{statistics.median(later):.2f} ({first:.0f})" for first, *later in columns]
        print(f"| {name} | " + " | ".join(cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aggrow", default="target/release/aggrow")
    parser.add_argument("--mongodb", metavar="URI", required=True)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=100)
    args = parser.parse_args()
    chance = random.Random(1)
    documents = [order(chance) for _ in range(args.documents)]
    keys = [document["_id"] for document in chance.sample(documents, 1 + args.repeats)]
    mongodb = pymongo.MongoClient[Document](args.mongodb)[f"aggrow_browse_{uuid.uuid4().hex}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dumped.bson").write_bytes(b"".join(map(bson.encode, documents)))
        Path(folder, "lines.jsonl").write_text("".join(map(as_line, documents)))
        command = [args.aggrow, "serve", "--db", folder, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                served = pymongo.MongoClient[Document](server.stdout.readline().strip()).get_default_database()
                mongodb.orders.insert_many(documents)
                mongodb.client.admin.command("fsync")
                documents.clear()
                report({"BSON": served.dumped, "JSON Lines": served.lines, "MongoDB": mongodb.orders}, keys)
            finally:
                server.terminate()
                mongodb.client.drop_database(mongodb.name)


if __name__ == "__main__":
    main()

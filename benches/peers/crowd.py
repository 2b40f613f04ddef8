"""crowd.py AGGROW SCRATCH [LIMIT_MB]: the peak memory of `aggrow serve` under many clients. For Linux.

It opens 500 cursors and leaves them idle, has 20 clients ask for a full batch and never read it, and then keeps 32
clients busy for 20 seconds. At the end some idle cursors are read through, and must give what a new query gives.
"""

import hashlib
import json
import random
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient

DOCUMENTS, IDLE_CURSORS, DEAF_CLIENTS, BUSY_CLIENTS, SECONDS = 300_000, 500, 20, 32, 20
FORMATS = ["parquet", "bson", "json"]
PIPELINES: list[list[dict[str, Any]]] = [
    [],
    [{"$sort": {"t": 1}}],
    [{"$match": {"g": {"$lt": 10}}}, {"$project": {"plot": 0}}],
    [{"$group": {"_id": "$t", "n": {"$sum": 1}, "plot": {"$first": "$plot"}}}],
    [{"$group": {"_id": {"$mod": ["$_id", 5000]}, "mean": {"$avg": "$g"}}}],
    [{"$lookup": {"from": "bson", "localField": "g", "foreignField": "_id", "as": "j"}}],
    [{"$setWindowFields": {"partitionBy": "$g", "sortBy": {"t": 1}, "output": {"r": {"$rank": {}}}}}, {"$limit": 2000}],
]


def make_database(aggrow: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    rng = random.Random(1)
    with (folder / "json.json").open("w") as file:
        for number in range(DOCUMENTS):
            texts = {"t": rng.randbytes(15).hex(), "plot": rng.randbytes(100).hex()}
            print(json.dumps({"_id": number, "g": rng.randrange(100), **texts}), file=file)
    for name in ["parquet", "bson"]:
        subprocess.run([aggrow, "convert", folder / "json.json", folder / f"{name}.{name}"], check=True)


def peak_mb(process: int) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if line.startswith("VmHWM"))


def digest(documents: Iterable[RawBSONDocument]) -> str:
    hasher = hashlib.sha256()
    for document in documents:
        hasher.update(document.raw)
    return hasher.hexdigest()


def ask_without_reading(port: int) -> socket.socket:
    body = bytes(5) + bson.encode({"find": "bson", "batchSize": DOCUMENTS, "singleBatch": True, "$db": "crowd"})
    client = socket.create_connection(("127.0.0.1", port))
    client.sendall(struct.pack("<iiii", 16 + len(body), 1, 0, 2013) + body)
    return client


def crowd(uri: str, process: int) -> None:
    client = MongoClient(uri, document_class=RawBSONDocument, maxPoolSize=BUSY_CLIENTS)
    database = client["crowd"]

    def query(number: int) -> Any:
        return database[FORMATS[number % len(FORMATS)]].aggregate(PIPELINES[number % len(PIPELINES)])

    def work(first: int) -> int:
        end = time.time() + SECONDS
        number = first
        while time.time() < end:
            collection = database[FORMATS[number % len(FORMATS)]]
            for _ in collection.aggregate_raw_batches(PIPELINES[number % len(PIPELINES)]):
                pass
            number += 1
        return number - first

    idle = [query(number) for number in range(IDLE_CURSORS)]
    print(f"{peak_mb(process)} MB with {sum(cursor.alive for cursor in idle)} idle cursors", flush=True)
    assert client.address is not None
    deaf = [ask_without_reading(client.address[1]) for _ in range(DEAF_CLIENTS)]
    with ThreadPoolExecutor(BUSY_CLIENTS) as threads:
        queries = sum(threads.map(work, range(BUSY_CLIENTS)))
    print(f"{peak_mb(process)} MB after {queries} queries by {BUSY_CLIENTS} clients, beside {len(deaf)} unread replies")
    for number in range(len(PIPELINES)):
        assert digest(idle[number]) == digest(query(number)), PIPELINES[number]


def main() -> None:
    aggrow, scratch = sys.argv[1:3]
    limit = int(sys.argv[3]) if len(sys.argv) > 3 else 256
    folder = Path(scratch) / "crowd"
    if not folder.exists():
        make_database(aggrow, folder)
    flags = ["--port", "0", "--memory-limit", f"{limit}M", "--max-cursors", str(IDLE_CURSORS + BUSY_CLIENTS)]
    with subprocess.Popen([aggrow, "serve", "--db", str(folder), *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            crowd(server.stdout.readline().strip(), server.pid)
            peak, bound = peak_mb(server.pid), limit * 3 // 2 + 100
        finally:
            server.kill()
    print(f"{peak} MB at most under {limit}M; the bound is {bound} MB")
    sys.exit(peak > bound)


if __name__ == "__main__":
    main()

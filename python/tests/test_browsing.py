"""What `aggrow serve` remembers of its files: counts, the `_id` index and an archive's table of contents."""

import datetime as dt
import gzip
import json
import os
import random
import time

import aggrow
import bson
import pytest
from bson import json_util
from serving import connect, refusal, serve

ID = bson.ObjectId("65a1f0c2e4b0a1b2c3d4e5f6")
ODD = [float("nan"), float("-inf"), 2.5, bson.Int64(2**60), bson.Decimal128("7.5"), "", "a", "B", {"k": 1}, {"k": "x"}]
ODD += [ID, True, None, dt.datetime(2024, 1, 1), bson.Binary(b"x", 5), bson.MinKey(), bson.MaxKey()]
END = b"\xff" * 4


def numbered(ids):
    return [{"_id": own, "n": number} for number, own in enumerate(ids)]


SHUFFLED = random.Random(1).sample([*range(300), *ODD], 300 + len(ODD))
COLLECTIONS = {
    "rising": numbered(range(300)),
    "mixed": numbered(SHUFFLED),
    "repeated": [*numbered([*range(50), *range(50), 7.0]), {"n": 0}, {"n": 1}],
    "arrays": numbered([5, [1, 200], 3]),
    "empty": [],
}


def checksum(content):
    crc = 2**64 - 1
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xC96C5795D7870F42 if crc & 1 else 0)
    return bson.Int64(int.from_bytes((crc ^ (2**64 - 1)).to_bytes(8, "little"), "little", signed=True))


def archive(collections, damaged=None):
    """As mongodump writes one, with the collections' blocks interleaved."""

    def header(name, **more):
        return bson.encode({"db": "shop", "collection": name, **more})

    parts = [b"\x6d\xe2\x99\x81", bson.encode({"version": "0.1"})]
    parts += [*(header(name, metadata="{}") for name in collections), END]
    for start in range(0, max(map(len, collections.values())), 40):
        for name, documents in collections.items():
            if block := documents[start : start + 40]:
                parts += [header(name, EOF=False), *map(bson.encode, block), END]
    for name, documents in collections.items():
        content = b"".join(map(bson.encode, documents)) + b"!" * (name == damaged)
        parts += [header(name, EOF=True, CRC=checksum(content)), END]
    return b"".join(parts)


def save(path, content):
    """It waits, since nothing is remembered of a file that has only just changed."""
    path.write_bytes(content)
    time.sleep(0.1 if path.stat().st_ctime_ns % 10**9 else 2.1)


def as_bson(documents):
    return b"".join(map(bson.encode, documents))


def as_lines(documents):
    return "".join(
        json_util.dumps(own, json_options=json_util.CANONICAL_JSON_OPTIONS) + "\n" for own in documents
    ).encode()


def examined(collection, filter, **options):
    return collection.find(filter, **options).explain()["executionStats"]["totalDocsExamined"]


def random_filter(chance):
    def operand():
        return chance.choice([chance.randrange(-5, 310), chance.randrange(300) + 0.5, chance.choice(ODD)])

    tests = {}
    for name in chance.sample(["$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$ne"], chance.choice([0, 1, 1, 2])):
        tests[name] = [operand() for _ in range(chance.randrange(6))] if name == "$in" else operand()
    return ({"_id": tests} if tests else {}) | ({"n": {"$mod": [2, 0]}} if chance.random() < 0.2 else {})


@pytest.mark.parametrize("form", ["bson", "jsonl", "archive"])
def test_an_answer_from_the_index_is_that_of_a_scan(form, tmp_path):
    path = tmp_path / "shop"
    if form == "archive":
        save(path, archive(COLLECTIONS))
    else:
        path.mkdir()
        for name, documents in COLLECTIONS.items():
            save(path / f"{name}.{form}", as_bson(documents) if form == "bson" else as_lines(documents))
    scanned = aggrow.open(path)
    chance = random.Random(form)
    with serve(path) as server, connect(server) as client:
        for _ in range(600):
            name = chance.choice([*COLLECTIONS, "mixed", "mixed"])
            filter = random_filter(chance)
            options = {"collation": {"locale": "en", "strength": 2}} if chance.random() < 0.1 else {}
            counts = [db[name].count_documents(filter, **options) for db in (client.shop, scanned)]
            assert counts[0] == counts[1], (name, filter, options)
            options |= {"skip": chance.choice([0, 0, 4, 290]), "limit": chance.choice([0, 1, 5, 19])}
            options |= {"sort": chance.choice([None, [("_id", 1)], [("_id", -1)], [("n", -1)]])}
            served, expected = ([own["n"] for own in db[name].find(filter, **options)] for db in (client.shop, scanned))
            assert served == expected, (name, filter, options)
        mixed = client.shop.mixed
        assert examined(mixed, {"_id": ID}) == 1
        assert examined(mixed, {"_id": {"$gt": 100}}, sort=[("_id", -1)], skip=50, limit=7) == 7
        assert examined(mixed, {"n": 1}) == len(SHUFFLED)
        counting = client.shop.command("explain", {"count": "mixed"}, verbosity="executionStats")
        assert counting["executionStats"]["totalDocsExamined"] == 0


def test_what_is_remembered_is_dropped_when_its_file_changes(tmp_path):
    path = tmp_path / "c.bson"
    save(path, as_bson(numbered([1, 2, 3])))
    with serve(tmp_path) as server, connect(server) as client:
        collection = client.get_default_database().c
        assert (collection.find_one(3)["n"], collection.estimated_document_count()) == (2, 3)
        # The same size, the same time of modification, and no pause.
        before = path.stat()
        for ids in [[3, 4, 5], [6, 3, 7], [8, 9, 3]] * 5:
            path.write_bytes(as_bson(numbered(ids)))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            assert collection.find_one(3)["n"] == ids.index(3)
        save(path, as_bson(numbered([3])))
        assert (examined(collection, {"_id": 3}), collection.estimated_document_count()) == (1, 1)


def test_indexes_stay_within_a_quarter_of_the_memory_limit(tmp_path):
    for name, count in [("a", 2000), ("b", 2000), ("large", 5000)]:
        save(tmp_path / f"{name}.bson", as_bson(numbered(f"{number:01000}" for number in range(count))))
    with serve(tmp_path, "--memory-limit", "12M") as server, connect(server) as client:
        db = client.get_default_database()
        sought = {"_id": f"{1999:01000}"}
        for name, is_indexed in [("a", True), ("b", True), ("large", False), ("a", True)]:
            assert (db[name].find_one(sought)["n"], examined(db[name], sought) == 1) == (1999, is_indexed)
            assert 2_000_000 < db.command("serverStatus")["aggrow"]["cacheBytes"] <= 3 << 20


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_archives_collections_have_their_own_sizes(pack, tmp_path):
    save(tmp_path / "dump", pack(archive(COLLECTIONS)))
    with serve(tmp_path / "dump") as server, connect(server) as client:
        for name, documents in COLLECTIONS.items():
            statistics = client.shop.command("collStats", name)
            assert (statistics["count"], statistics["size"]) == (len(documents), len(as_bson(documents)))


def test_a_damaged_collection_of_an_archive_fails_alone(tmp_path):
    save(tmp_path / "dump", archive(COLLECTIONS, damaged="mixed"))
    with serve(tmp_path / "dump") as server, connect(server) as client:
        assert list(client.shop.rising.find()) == COLLECTIONS["rising"]
        assert refusal(lambda: client.shop.mixed.count_documents({})) == 22


def test_an_unreadable_collection_fails_only_queries_on_itself(tmp_path):
    (tmp_path / "good.json").write_text('{"_id": 1, "s": "four"}')
    (tmp_path / "cut.json").write_text('{"_id": 1}\n' * 200 + '{"_id": ')
    (tmp_path / "noise.parquet").write_bytes(b"PAR1\0\0")
    (tmp_path / "twice.json").write_text("{}")
    (tmp_path / "twice.csv").write_text("a\n1\n")
    (tmp_path / "a%2Bb.bson").write_bytes(b"")
    (tmp_path / "a%2Bb.metadata.json").write_text("{")
    (tmp_path / "view.metadata.json").write_text(
        json.dumps({"options": {"viewOn": "good", "pipeline": [{"$nope": 1}]}})
    )
    (tmp_path / "gone.json").symlink_to("nowhere")
    with serve(tmp_path) as server, connect(server) as client:
        db = client.get_default_database()
        unreadable = set(db.list_collection_names()) - {"good"}
        assert unreadable >= {"cut", "noise", "twice", "a+b", "view"}
        statistics = db.command("dbStats")
        assert (statistics["objects"], statistics["dataSize"]) == (1, len(bson.encode({"_id": 1, "s": "four"})))
        assert (db.good.find_one(1)["s"], db.cut.find_one(1)) == ("four", {"_id": 1})
        for name in unreadable:
            assert refusal(lambda name=name: db[name].count_documents({}))

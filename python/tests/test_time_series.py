"""A mongod stores random measurements, and aggrow must read from its buckets what the mongod does."""

import json
import os
from pathlib import Path

import bson
import pytest
from bson import Binary, DatetimeMS, json_util
from command import documents, failure, output, raw, uri
from measurements import START, measurements

OPTIONS = {"timeseries": {"timeField": "at", "metaField": "device"}}
STORED = Path(__file__).parents[2] / "tests/series"
SEEDS = range(int(os.environ.get("AGGROW_SERIES_SEEDS", 6)))

PIPELINES = [
    [{"$count": "n"}],
    [{"$project": {"f1": 1, "f2.a": 1, "f3.b.c": 1, "device.site": 1}}],
    [{"$match": {"at": {"$gte": DatetimeMS(START + 700_000), "$lt": DatetimeMS(START + 1_200_000)}}}],
    [{"$match": {"at": {"$lte": DatetimeMS(-20_000)}}}],
    [{"$match": {"device": "a"}}],
    [{"$match": {"device": {"$in": [2, 7, "b"]}}}],
    [{"$match": {"device": None}}],
    [{"$match": {"device.site": {"$gt": 1}}}],
    [{"$match": {"device.tags": "x"}}],
    [{"$sort": {"at": -1}}, {"$limit": 3}],
    [{"$sort": {"at": 1}}, {"$limit": 3}],
    [{"$set": {"f0": 1, "device": 2}}],
]


def dump(folder, buckets, name="system.buckets.readings.bson"):
    (folder / name).write_bytes(buckets)
    (folder / "readings.metadata.json").write_text(json.dumps({"options": OPTIONS, "indexes": []}))
    return folder


def all_of(collection):
    return b"".join(collection.find_raw_batches())


def stored_in(live, seed, count):
    """Small inserts append to open buckets, which takes other encodings."""
    live.create_collection("readings", **OPTIONS)
    every = list(measurements(seed, count))
    step = [count, 100, 20][seed % 3]
    for start in range(0, count, step):
        live.readings.insert_many(every[start : start + step])
    return all_of(live["system.buckets.readings"])


@pytest.mark.parametrize("seed", SEEDS)
def test_buckets_give_what_the_server_reads_from_them(live, tmp_path, seed):
    folder = dump(tmp_path, stored_in(live, seed, 1500))
    expected = all_of(live.readings)
    assert len(expected) > 1500 * 30
    assert raw("[]", folder, "--batch-size", [8192, 77][seed % 2]) == expected
    # Skipping buckets and fields changes no answer. A live collection is given as the server has it.
    for pipeline in map(json_util.dumps, PIPELINES[seed % 2 :: 2]):
        assert raw(pipeline, folder) == raw(pipeline, uri(live), "--from", "readings", "--no-optimize"), pipeline


@pytest.mark.parametrize("name", ["system.buckets.readings.bson", "readings.bson"])
def test_buckets_of_each_version(tmp_path, name):
    folder = dump(tmp_path, (STORED / "buckets.bson").read_bytes(), name)
    expected = (STORED / "measurements.bson").read_bytes()
    assert raw("[]", folder) == raw("[]", folder / name) == expected
    assert [row["collection"] for row in map(json.loads, output("list", folder).splitlines())] == ["readings"]
    versions = documents("[{$group: {_id: '$control.version'}}]", folder, "--from", "system.buckets.readings")
    assert {1, 2} <= {row["_id"] for row in versions}


def bucket(minute, device, values, version=2):
    at = DatetimeMS(START + minute * 60_000)
    times = Binary(b"\x09\0" + int(at).to_bytes(8, "little") + b"\0", 7)
    control = {"version": version, "min": {"at": at}, "max": {"at": at}, "count": 1}
    return bson.encode({"_id": bson.ObjectId(), "control": control, "meta": device, "data": {"at": times, "v": values}})


SEVEN = Binary(b"\x10\0\x07\0\0\0\0", 7)


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (bucket(9, "b", Binary(b"\xe0" + bytes(9), 7)), "the control byte 0xe0"),
        (bucket(9, "b", Binary(b"\x80\xf8" + bytes(8), 7)), "the selector 0xf8"),
        (bucket(9, "b", Binary(SEVEN[:-1] * 2 + b"\0", 7)), "more values than"),
        (bucket(9, "b", Binary(SEVEN[:-3], 7)), "in the middle of a value"),
        (bucket(9, "b", Binary(SEVEN, 8)), "neither a column nor an object"),
    ],
)
def test_an_unknown_encoding_is_refused_unless_the_query_can_pass_over_it(tmp_path, faulty, cause):
    folder = dump(tmp_path, bucket(0, "a", SEVEN) + faulty)
    message = failure("run", "[]", folder, "-o", tmp_path / "out.json")
    assert cause in message
    assert "system.buckets.readings.bson, bucket " in message
    assert 'field "v"' in message
    assert not (tmp_path / "out.json").exists()
    for condition in [{"device": "a"}, {"device": {"$in": ["a", "c"]}}, {"at": {"$lt": DatetimeMS(START + 1)}}]:
        pipeline = json_util.dumps([{"$match": condition}, {"$project": {"v": 1}}])
        assert documents(pipeline, folder) == [{"v": 7}]
    assert documents("[{$project: {device: 1}}]", folder) == [{"device": "a"}, {"device": "b"}]


def test_a_later_version_is_refused(tmp_path):
    assert "version 4" in failure("run", "[{$count: 'n'}]", dump(tmp_path, bucket(0, "a", SEVEN, version=4)))

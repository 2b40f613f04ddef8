"""A running mongod as a database."""

import contextlib
import datetime
import json
import random
import uuid

import aggrow
import bson
import pyarrow.parquet as pq
import pytest
from bson import Binary, Int64, MaxKey, MinKey, ObjectId, json_util
from command import call, documents, failure, output, raw, uri
from pymongo import MongoClient
from pymongo.collation import Collation
from serving import connect, serve

# A debug build reads these in ranges of 16 KiB.
IDS = [MinKey(), None, *range(1500), *(f"k{number:04}" for number in range(1500)), {"a": 1}, b"x", ObjectId()]


@contextlib.contextmanager
def commands_to(database):
    """The commands that aggrow sends meanwhile, once the block has ended."""
    seen = []
    database.command("profile", 2)
    yield seen
    database.command("profile", 0)
    seen.extend(entry["command"] for entry in database.system.profile.find({"appName": "aggrow"}))
    database.system.profile.drop()


@contextlib.contextmanager
def fail_point(database, mode, **data):
    admin = database.client.admin
    admin.command("configureFailPoint", "failCommand", mode=mode, data={"appName": "aggrow", **data})
    try:
        yield
    finally:
        admin.command("configureFailPoint", "failCommand", mode="off")


def fill(collection, ids):
    collection.insert_many({"_id": own, "pad": "x" * 100} for own in ids)
    return b"".join(collection.find_raw_batches())


def test_a_large_collection_is_read_in_ranges_whatever_its_ids_types(live):
    expected = fill(live.c, IDS)
    with commands_to(live) as sent:
        assert raw("[]", uri(live)) == expected
    assert sum("min" in command and "max" in command for command in sent) > 10
    assert {next(iter(command)) for command in sent} <= {
        "find",
        "getMore",
        "listCollections",
        "listIndexes",
        "aggregate",
    }


@pytest.mark.parametrize("ids", [random.Random(1).sample(IDS, len(IDS)), [*IDS, MaxKey()]], ids=["random", "MaxKey"])
def test_ids_that_do_not_suit_ranges_come_in_the_order_of_storage(live, ids):
    expected = fill(live.c, ids)
    assert raw("[]", uri(live)) == expected


ODD = [
    {"_id": 1, "a": 5, "b": {"c": 1}, "s": "x", "n": None},
    {"_id": 2, "b": [{"c": 2}, 3, [{"c": 4}]], "a": [1, 9], "s": "X"},
    {"_id": 3, "a": float("nan"), "b": 7, "s": ["y", "x"], "d.e": 1},
    {"_id": 4, "a": Int64(7), "s": "é"},
    {"_id": 5, "a": "7"},
]


@pytest.mark.parametrize(
    "pipeline",
    [
        [{"$match": {"a": {"$gt": 4, "$lt": 6}}}],
        [{"$match": {"a": {"$gte": 5}}}, {"$project": {"_id": 0, "a": 1, "n": 1}}, {"$sort": {"a": 1}}],
        [{"$match": {"a": {"$in": [7, "7"]}, "s": {"$ne": "é"}}}],
        [{"$match": {"n": None, "a": {"$gte": float("nan")}}}],
        [{"$match": {"s": "x"}}],
        [{"$match": {"b.c": {"$gte": 2}}}, {"$project": {"b.c": 1, "t": {"$type": "$b"}}}],
        [{"$project": {"c": "$b.c", "e": {"$getField": "d.e"}}}],
        [{"$count": "n"}],
    ],
    ids=json_util.dumps,
)
@pytest.mark.parametrize("own", [None, Collation("en", strength=1)], ids=["plain", "caseless"])
def test_what_goes_to_the_server_changes_no_answer(live, pipeline, own):
    live.create_collection("c", collation=own).insert_many(ODD)
    live.c.create_index([("a", 1), ("n", 1)])
    for collation in [None, {"locale": "simple"}]:
        expected = sorted(map(bson.encode, live.c.aggregate(pipeline, collation=collation, hint="_id_")))
        for result in [
            aggrow.open(uri(live)).c.aggregate(pipeline, collation=collation),
            aggrow.aggregate(live.c, pipeline, collation=collation),
        ]:
            assert sorted(map(bson.encode, result)) == expected


def test_fields_conditions_and_the_keys_of_a_join_go_to_the_server(live, tmp_path):
    live.c.insert_many({"_id": number, "a": number % 7, "b": "x" * 500} for number in range(3000))
    (tmp_path / "few.csv").write_text("key,note\n5,five\n2000,many\n")
    join = "[{$lookup: {from: 'c', localField: 'key', foreignField: '_id', as: 'c'}}, {$project: {a: '$c.a'}}]"
    with commands_to(live) as sent:
        assert documents("[{$match: {_id: {$lt: 2}}}, {$project: {_id: 0, a: 1}}]", uri(live)) == [{"a": 0}, {"a": 1}]
        assert documents(join, tmp_path / "few.csv", "--db", uri(live)) == [{"a": [5]}, {"a": [5]}]
        assert documents(join, tmp_path / "few.csv", "--collection", f"c={uri(live)}") == [{"a": [5]}, {"a": [5]}]
    scan, *joins = (command for command in sent if "find" in command)
    assert scan["filter"] == {"$and": [{"_id": {"$lt": 2}}]}
    assert "a" in scan["projection"]
    assert "b" not in scan["projection"]
    assert [{"_id": {"$in": [5, 2000]}} in join["filter"]["$and"] for join in joins] == [True, True]


def test_counting_and_listing_read_no_document(live):
    live.c.insert_many({"_id": number} for number in range(70_000))
    with commands_to(live) as sent:
        assert documents("[{$count: 'n'}]", uri(live)) == [{"n": 70_000}]
        listed = json.loads(output("list", uri(live)))
    assert listed == {"collection": "c", "documents": 70_000, "bytes": 14 * 70_000, "indexes": ["_id_"]}
    assert [command for command in sent if "find" in command] == []


def test_a_view_is_the_servers_own(live):
    live.c.insert_many(ODD)
    live.create_collection("v", viewOn="c", pipeline=[{"$replaceWith": {"s": "$s", "_id": "$_id"}}])
    assert raw("db.v.aggregate([])", "--db", uri(live)) == b"".join(live.v.find_raw_batches())
    assert 'has no collection "w", only [c, v]' in failure("run", "db.w.aggregate([])", "--db", uri(live))


@pytest.mark.parametrize("ids", [IDS, IDS[::-1]], ids=["ranges", "one cursor"])
@pytest.mark.parametrize("target", ["c.parquet", "folder/"])
def test_a_dropped_connection_is_an_error_and_leaves_nothing(live, tmp_path, ids, target):
    fill(live.c, ids)
    with fail_point(live, {"skip": 12}, failCommands=["find", "getMore"], closeConnection=True):
        message = failure("convert", uri(live), f"{tmp_path}/{target}")
    assert 'collection "c": the connection to MongoDB was lost' in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "change", [lambda c: c.drop(), lambda c: c.rename("d"), lambda c: c.aggregate([{"$out": "c"}])]
)
def test_a_collection_that_goes_away_between_two_ranges_is_an_error(live, change):
    fill(live.c, range(30_000))
    with aggrow.open(uri(live), threads=1).c.find() as cursor:
        next(cursor)
        change(live.c)
        with pytest.raises(aggrow.Error) as caught:
            list(cursor)
    assert caught.value.code == 175


def test_natural_order_holds_with_a_condition(live):
    live.c.insert_many({"_id": number, "a": -number} for number in range(9))
    live.c.create_index("a")
    newest = aggrow.open(uri(live)).c.find({"a": {"$lt": -2}}).sort("$natural", -1).limit(2)
    assert [row["_id"] for row in newest] == [8, 7]


def test_a_server_is_no_output_and_no_part_of_an_input(live, tmp_path):
    live.c.insert_one({"_id": 1})
    (tmp_path / "a.json").write_text("{}")
    assert "only reads from a server" in failure("convert", uri(live), uri(live), cwd=tmp_path)
    assert "could be the collection of" in failure("run", "db.c.aggregate([])", uri(live), tmp_path / "a.json")
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_a_timeout_ends_the_wait_for_a_server(live):
    fill(live.c, IDS[:5])
    with fail_point(live, "alwaysOn", failCommands=["find"], blockConnection=True, blockTimeMS=3000):
        done = call("run", "[]", uri(live), "--timeout", "1", "--error-format", "json")
    assert json.loads(done.stderr.splitlines()[-1])["code"] == 50


def test_a_password_comes_from_the_environment_and_is_never_shown(guarded_mongod):
    host, port = guarded_mongod.address
    guarded_mongod.admin.command("createUser", "root", pwd="sesame", roles=["root"])
    with MongoClient(host, port, username="root", password="sesame") as root:
        root.shop.c.insert_one({"_id": 1})
        root.shop.command("createUser", "ann", pwd="sesame @/", roles=["read"])
    bare = f"mongodb://ann@{host}:{port}/shop"
    whole = f"mongodb://ann:sesame%20%40%2F@{host}:{port}/shop"
    assert documents("[]", bare, env={"AGGROW_MONGODB_PASSWORD": "sesame @/"}) == [{"_id": 1}]
    assert "AGGROW_MONGODB_PASSWORD" in failure("run", "[]", bare, env={"AGGROW_MONGODB_PASSWORD": "sesame"})
    database = aggrow.open(whole)
    assert (database.name, database.c.find_one()) == ("shop", {"_id": 1})
    shown = [
        repr(database.c),
        output("explain", "--analyze", "[]", whole).decode(),
        output("list", whole).decode(),
        failure("run", "[]", whole, "--from", "absent"),
        failure("run", "[]", whole, "--database", "other"),
        failure("run", "[]", whole.replace("%40", "@")),
        failure("run", "[]", whole.replace("%2F", "?")),
        failure("run", "[]", f"mongodb://{host}:{port}/sesame@{host}"),
    ]
    assert [text for text in shown if "sesame" in text] == []


def test_a_whole_database_goes_to_parquet_with_its_names_views_and_indexes(live, tmp_path):
    live["my orders/2026"].insert_many(ODD)
    live["my orders/2026"].create_index([("s", "text")], name="words")
    live.create_collection("empty", collation=Collation("en", strength=1))
    live.create_collection("view", viewOn="my orders/2026", pipeline=[{"$match": {"a": 5}}])
    live.create_collection("series", timeseries={"timeField": "at"})
    live.series.insert_one({"at": datetime.datetime(2026, 1, 1), "v": 1.5})
    folder = tmp_path / "shop"
    output("convert", uri(live), folder)
    names = ["empty", "my orders/2026", "series", "view"]
    assert aggrow.open(folder).list_collection_names() == names
    for name in names:
        assert output("convert", folder, "-", "--from", name, "--format", "bson") == raw(
            "[]", uri(live), "--from", name
        )
    with serve(folder) as server, connect(server) as client:
        assert client.shop["my orders/2026"].index_information() == live["my orders/2026"].index_information()
        assert client.shop.view.options() == live.view.options()
    assert "is not empty" in failure("convert", uri(live), folder)


def test_daily_files_keep_their_columns_and_ids_can_be_text(live, tmp_path):
    first, second, key = ObjectId(), ObjectId(), uuid.uuid4()
    flags = ["--ids-as-text", "--columns", tmp_path / "columns.json"]
    live.c.insert_one({"_id": first, "n": 1, "refs": [{"key": Binary.from_uuid(key)}], "note": None})
    output("convert", uri(live), tmp_path / "monday", *flags)
    live.c.delete_many({})
    live.c.insert_one({"_id": second, "note": {"a": [1]}, "n": Int64(2**40)})
    output("convert", uri(live), tmp_path / "tuesday", *flags)
    monday, tuesday = (pq.read_table(tmp_path / day / "c.parquet") for day in ["monday", "tuesday"])
    assert monday.schema.equals(tuesday.schema)
    assert monday.to_pylist() == [{"_id": str(first), "n": 1, "refs": [{"key": str(key)}], "note": None}]
    assert tuesday.to_pylist() == [{"_id": str(second), "n": 2**40, "refs": None, "note": '{"a":[1]}'}]
    for change, cause in [({"late": True}, 'lack the field "late"'), ({"n": 2.5}, "cannot hold the double 2.5")]:
        live.c.replace_one({}, change)
        message = failure("convert", uri(live), tmp_path / "wednesday", *flags)
        assert 'collection "c"' in message
        assert cause in message
        assert not (tmp_path / "wednesday").exists()

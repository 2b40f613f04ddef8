"""`aggrow serve` under the ODMs, which are run, and under Compass, Metabase and the MCP server, which are replayed."""

import asyncio
import json
import os
import subprocess
from pathlib import Path
from typing import Annotated

import beanie
import bson
import mongoengine
import pymongo
import pytest
from serving import connect, refusal, serve

NODE_MODULES = os.environ.get("AGGROW_NODE_MODULES")
ANA, BO = bson.ObjectId(), bson.ObjectId()
USERS = [
    {"_id": BO, "email": "bo@example.org", "bio": "Gardening"},
    {"_id": ANA, "email": "ana@example.org", "nick": "a"},
]
ORDERS = [{"_id": bson.ObjectId(), "user": user, "total": total} for user, total in [(ANA, 9), (BO, 20), (BO, 1)]]
ID_INDEX = {"v": 2, "key": {"_id": 1}, "name": "_id_"}


@pytest.fixture
def server(tmp_path):
    """No client may change a file."""
    folder = tmp_path / "shop"
    folder.mkdir()
    (folder / "users.bson").write_bytes(b"".join(map(bson.encode, USERS)))
    (folder / "orders.json").write_text(bson.json_util.dumps(ORDERS))
    email = {"v": 2, "key": {"email": 1}, "name": "email_1", "unique": True, "background": True}
    (folder / "users.metadata.json").write_text(json.dumps({"indexes": [ID_INDEX, email]}))
    (folder / "large.metadata.json").write_text(json.dumps({"options": {"viewOn": "orders", "pipeline": []}}))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with serve(folder) as server:
        yield server
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture
def client(server):
    with connect(server) as client:
        yield client


@pytest.mark.skipif(not NODE_MODULES, reason="there is no Mongoose")
def test_mongoose(server):
    environment = {"PATH": os.environ["PATH"], "NODE_PATH": NODE_MODULES}
    for _ in range(2):
        command = ["node", Path(__file__).with_name("mongoose.js"), server.uri]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout) == {
            "buyers": ["bo@example.org", "ana@example.org"],
            "byId": "bo@example.org",
            "nicknamed": 1,
            "searched": "bo@example.org",
            "unused": 0,
            "outOfSync": [],
            "last": 1,
            "write": 115,
        }


def test_beanie(server):
    class User(beanie.Document):
        email: Annotated[str, beanie.Indexed(unique=True)]
        nick: Annotated[str | None, beanie.Indexed()] = None

        class Settings:
            name = "users"

    async def read():
        async with pymongo.AsyncMongoClient(server.uri) as client:
            await beanie.init_beanie(client.shop, document_models=[User], allow_index_dropping=True)
            return (await User.get(ANA)).nick, await User.find(User.email > "b").count()

    assert asyncio.run(read()) == ("a", 1)


def test_mongoengine(server):
    class Users(mongoengine.DynamicDocument):
        email = mongoengine.StringField(unique=True)

    class Orders(mongoengine.Document):
        user = mongoengine.ReferenceField(Users)
        total = mongoengine.IntField()
        meta = {"indexes": ["-total"]}  # noqa: RUF012

    class Log(mongoengine.Document):
        meta = {"max_documents": 10}  # noqa: RUF012

    mongoengine.connect(host=server.uri, uuidRepresentation="standard")
    try:
        assert Orders.objects(total__gt=5).order_by("total").first().user.email == "ana@example.org"
        assert (Orders.objects.sum("total"), Log.objects.count()) == (30, 0)
        assert Orders.compare_indexes() == {"missing": [], "extra": []}
    finally:
        mongoengine.disconnect()


def test_declarations_are_checked_as_mongodb_checks_them(client):
    shop = client.shop
    assert shop.users.create_index("email", unique=True) == "email_1"
    assert shop.command("create", "users")["ok"]
    for code, declare in [
        (86, lambda: shop.users.create_index("email")),
        (85, lambda: shop.users.create_index("email", unique=True, name="other")),
        (11000, lambda: shop.orders.create_index("user", unique=True)),
        (67, lambda: shop.users.create_index([("a", "nope")])),
        (197, lambda: shop.users.create_index("a", nope=1)),
        (166, lambda: shop.large.create_index("a")),
        (48, lambda: shop.command("create", "users", collation={"locale": "fr"})),
        (48, lambda: shop.command("create", "large")),
        (73, lambda: shop.command("create", "a$b")),
        (13, lambda: shop.command("create", "system.users")),
        (40324, lambda: shop.command("create", "bad", viewOn="users", pipeline=[{"$nope": 1}])),
        (72, lambda: shop.users.drop_index("_id_")),
        (115, shop.users.drop),
        (2, lambda: shop.users.find_one(hint="nope")),
    ]:
        assert refusal(declare) == code
    assert shop.list_collection_names() == ["large", "orders", "users"]
    assert list(shop.orders.index_information()) == ["_id_"]


def test_what_is_declared_lasts_until_it_is_dropped_and_gives_way_to_a_file(tmp_path):
    with serve(tmp_path) as server, connect(server) as client:
        db = client[tmp_path.name]
        db.c.create_index("a", sparse=True)
        db.command("create", "v", viewOn="c", pipeline=[{"$count": "n"}])
        assert (client.list_database_names(), db.list_collection_names()) == ([db.name], ["c", "v"])
        (tmp_path / "c.json").write_text('{"a": 1} {"b": 2}')
        assert (db.v.find_one(), db.c.count_documents({}, hint="a_1"), db.command("count", "c", hint="a_1")["n"]) == (
            {"n": 2},
            1,
            1,
        )
        db.v.drop()
        db.c.drop_indexes()
        assert (db.list_collection_names(), list(db.c.index_information())) == (["c"], ["_id_"])


def test_an_index_has_its_collections_collation_unless_it_says_otherwise(tmp_path):
    (tmp_path / "c.json").write_text('{"t": "b"} {"t": "A"} {"t": "D"}')
    (tmp_path / "c.metadata.json").write_text('{"options": {"collation": {"locale": "en"}}}')
    with serve(tmp_path) as server, connect(server) as client:
        words = client[tmp_path.name].c
        simple = {"locale": "simple"}
        for _ in range(2):
            words.create_index("t", name="own")
            words.create_index("t", name="simple", collation=simple)
        assert [word["t"] for word in words.find(hint="own")] == ["A", "b", "D"]
        assert [word["t"] for word in words.find(hint="simple", collation=simple)] == ["A", "D", "b"]
        assert refusal(lambda: words.find_one(hint="simple")) == 238


def test_a_declared_view_gives_no_secret(tmp_path):
    (tmp_path / "system.users.json").write_text("{}")
    (tmp_path / "copy.json").write_text('{"credentials": {"SCRAM-SHA-256": {}}}')
    with serve(tmp_path) as server, connect(server) as client:
        db = client[tmp_path.name]
        for secret in ["system.users", "copy"]:
            assert refusal(lambda name=secret: db.create_collection(f"v{len(name)}", viewOn=name).find_one()) == 13
        assert refusal(lambda: db.copy.create_index("credentials", unique=True)) == 13


def test_compass(client):
    admin, shop = client.admin, client.shop
    assert admin.command("connectionStatus", showPrivileges=True)["authInfo"]["authenticatedUserPrivileges"] == []
    assert admin.command("hostInfo")["system"]["numCores"] >= 1
    assert admin.command("buildInfo")["version"].startswith("8.3")
    assert (
        admin.command("getParameter", featureCompatibilityVersion=1)["featureCompatibilityVersion"]["version"] == "8.3"
    )
    assert (refusal(lambda: admin.command("atlasVersion")), admin.atlascli.count_documents({})) == (59, 0)
    assert admin.command("listDatabases", nameOnly=True)["databases"] == [{"name": "shop"}]
    assert [own["type"] for own in shop.list_collections(nameOnly=True)] == ["view", "collection", "collection"]
    statistics = shop.command("dbStats")
    assert [statistics[name] for name in ("collections", "views", "objects", "indexes")] == [2, 1, 5, 3]

    storage = shop.orders.aggregate([{"$collStats": {"storageStats": {}}}]).next()["storageStats"]
    size = len(b"".join(map(bson.encode, ORDERS)))
    assert [storage[name] for name in ("count", "size", "avgObjSize", "nindexes")] == [3, size, size // 3, 1]
    assert storage["storageSize"] == len(bson.json_util.dumps(ORDERS))
    for name, words in [("large", "is a view, not a collection"), ("absent", r"Collection \[shop.absent\] not found")]:
        with pytest.raises(pymongo.errors.OperationFailure, match=words):
            shop[name].aggregate([{"$collStats": {"storageStats": {}}}])

    assert shop.users.count_documents({}, hint="_id_", maxTimeMS=60_000) == 2
    assert len(list(shop.users.aggregate([{"$sample": {"size": 1000}}], allowDiskUse=True))) == 2
    assert [own["name"] for own in shop.users.aggregate([{"$indexStats": {}}])] == ["_id_", "email_1"]
    assert refusal(shop.users.list_search_indexes) == 31082
    assert client.config.collections.find_one({"_id": "shop.users"}) is None
    explained = shop.orders.find({"total": {"$gt": 5}}).explain()["executionStats"]
    assert (explained["nReturned"], explained["totalDocsExamined"], explained["executionStages"]["nReturned"]) == (
        2,
        3,
        2,
    )

    running = admin.aggregate([{"$currentOp": {"allUsers": True}}, {"$match": {"ns": "admin.$cmd"}}])
    assert {"aggregate": "$cmd"} in [own["command"] for own in running]
    assert [own["op"] for own in admin.command("currentOp", active=True)["inprog"]] == ["command"]
    before = admin.command("serverStatus")
    shop.users.find_one()
    after = admin.command("serverStatus")
    assert after["opcounters"]["query"] == before["opcounters"]["query"] + 1
    assert after["network"]["bytesIn"] > before["network"]["bytesIn"]
    assert min(after["connections"]["current"], after["mem"]["resident"]) >= 1
    assert after["globalLock"]["activeClients"]["readers"] == 0
    assert admin.command("top")["totals"]["shop.users"]["queries"]["count"] >= 4


def test_metabase(client):
    shop = client.shop
    assert "shop" in client.list_database_names() and shop.command("dbStats")["ok"] == 1
    assert shop.command("buildInfo")["versionArray"][:2] == [8, 3]
    assert shop.list_collection_names() == ["large", "orders", "users"]
    assert [list(own["key"]) for own in shop.users.list_indexes()] == [["_id"], ["email"]]
    assert list(shop.users.find(sort=[("_id", -1)], limit=500, batch_size=256)) == USERS
    fields = [
        {"$sort": {"_id": 1}},
        {"$limit": 500},
        {"$unionWith": {"coll": "users", "pipeline": [{"$sort": {"_id": -1}}, {"$limit": 500}]}},
        {"$project": {"fields": {"$objectToArray": "$$ROOT"}}},
        {"$unwind": {"path": "$fields", "includeArrayIndex": "place"}},
        {"$group": {"_id": "$fields.k", "type": {"$first": {"$type": "$fields.v"}}}},
    ]
    types = {own["_id"]: own["type"] for own in shop.users.aggregate(fields, allowDiskUse=True, maxTimeMS=1_200_000)}
    assert types == {"_id": "objectId", "email": "string", "nick": "string", "bio": "string"}


def test_the_mcp_server(client):
    shop = client.shop
    assert refusal(lambda: shop.command("listSearchIndexes", "users")) == 31082
    assert shop.command("dbStats", scale=1)["scaleFactor"] == 1
    assert client.admin.command("getLog", "global")["log"] == []
    counting = shop.command("explain", {"count": "orders", "query": {"total": 1}}, verbosity="executionStats")
    assert counting["executionStats"]["totalDocsExamined"] == 3
    assert (shop.command("collStats", "absent")["count"], shop.command("collStats", "users")["nindexes"]) == (0, 2)

"""`aggrow serve`, through PyMongo and mongosh."""

import contextlib
import json
import os
import random
import shutil
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bson
import pymongo
import pytest
from pymongo.errors import ConnectionFailure, CursorNotFound, ExecutionTimeout, OperationFailure
from serving import AGGROW, PASSWORD, connect, refusal, serve

MONGOSH = os.environ.get("AGGROW_MONGOSH") or shutil.which("mongosh")
ORDERS = [{"_id": number, "store": number % 7, "amount": number * 37 % 1009} for number in range(5000)]
HIGHEST = {"$group": {"_id": None, "ids": {"$bottomN": {"n": 2, "sortBy": {"_id": 1}, "output": "$_id"}}}}
# It would take hours.
ENDLESS = [
    {"$set": {"n": {"$range": [0, {"$add": ["$_id", 3000]}]}}},
    {"$unwind": "$n"},
    {"$group": {"_id": None, "n": {"$sum": {"$size": {"$range": [0, {"$multiply": ["$n", 100]}]}}}}},
]


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (root / "secret.json").write_text('{"secret": 1}')
    view = {"options": {"viewOn": "orders", "pipeline": [{"$limit": 3}]}}
    large = [{"_id": number, "text": "x" * (1 << 20)} for number in range(40)]
    for name, documents, metadata in [("shop/orders", ORDERS, {}), ("shop/few", None, view), ("logs/large", large, {})]:
        path = root / "dump" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".metadata.json").write_text(json.dumps(metadata))
        if documents:
            path.with_suffix(".bson").write_bytes(b"".join(map(bson.encode, documents)))
    return root / "dump"


def send(server, command):
    """Sends a command on a connection of its own, and leaves the reply there."""
    host, port = server.uri.split("/")[2].split("@")[-1].split(":")
    body = bytes(5) + bson.encode(command)
    connection = socket.create_connection((host, int(port)))
    connection.sendall(struct.pack("<4i", 16 + len(body), 1, 0, 2013) + body)
    return connection


def test_pymongo_lists_finds_aggregates_and_is_refused_a_write(dump):
    with serve(dump, "--user", "ana") as server, connect(server, password=PASSWORD) as client:
        shop = client.shop
        assert client.list_database_names() == ["logs", "shop"]
        assert [(it["name"], it["type"]) for it in shop.list_collections()] == [
            ("few", "view"),
            ("orders", "collection"),
        ]
        assert list(shop.orders.find().sort("_id", -1).limit(2)) == ORDERS[:-3:-1]
        assert list(shop.orders.find(batch_size=100)) == ORDERS
        assert (shop.orders.count_documents({"store": 0}), shop.few.estimated_document_count()) == (715, 3)
        assert shop.orders.distinct("store") == list(range(7))
        assert shop.orders.aggregate([HIGHEST]).next()["ids"] == [4998, 4999]
        assert "TopK" in str(shop.orders.find().sort("amount").limit(1).explain()["queryPlanner"])
        assert shop.orders.aggregate([{"$collStats": {"count": {}}}, {"$project": {"count": 1}}]).next() == {
            "count": 5000
        }
        assert (shop.command("dbStats")["objects"], list(shop.orders.index_information())) == (5000, ["_id_"])
        for write in [
            lambda: shop.orders.insert_one({}),
            shop.orders.drop,
            lambda: shop.few.aggregate([{"$merge": "x"}]),
        ]:
            assert refusal(write) == 115
        lenient = {"$group": {"_id": 0, "all": {"$bottomN": {"n": 1, "sortBy": {"_id": 1}}}}}
        assert refusal(lambda: shop.orders.aggregate([lenient])) == 5788004


def test_nothing_is_read_without_the_right_login(dump):
    with serve(dump, "--user", "ana") as server:
        for options in [{"password": "not sesame"}, {"username": "bo", "password": PASSWORD}]:
            with connect(server, **options) as client:
                assert refusal(client.list_database_names) == 18
        with pymongo.MongoClient(server.uri.replace("ana@", "")) as client:
            assert client.admin.command("hello")["readOnly"]
            assert refusal(client.shop.orders.find_one) == refusal(client.list_database_names) == 13
            assert refusal(lambda: client.admin.command("saslContinue", payload=b"")) == 18
            assert refusal(client.shop.orders.find_one) == 13


def test_another_address_needs_a_user_before_anything_listens(dump):
    refused = subprocess.run([AGGROW, "serve", "--db", dump, "--host", "192.0.2.1"], capture_output=True, text=True)
    assert refused.returncode == 2 and "needs --user" in refused.stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl to make a certificate")
def test_tls(dump, tmp_path):
    cert = tmp_path / "cert.pem"
    key = tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    with serve(dump, "--tls-cert", cert, "--tls-key", key) as server, connect(server, tlsCAFile=str(cert)) as client:
        assert list(client.shop.orders.find()) == ORDERS
        with send(server, {"ping": 1}) as plain, contextlib.suppress(ConnectionError):
            assert b"ok" not in plain.recv(100)


def test_no_name_reaches_a_file_outside(dump):
    with serve(dump) as server, connect(server) as client:
        for name in ["../../secret", "../../secret.json", str(dump.parent / "secret.json"), "*", "../logs/large"]:
            assert client.shop.command("count", name)["n"] == 0
            joined = client.shop.command(
                "aggregate", "few", pipeline=[{"$unionWith": name.replace("..", "x/../..", 1)}], cursor={}
            )
            assert len(joined["cursor"]["firstBatch"]) == 3
        with send(server, {"count": "secret", "$db": ".."}) as connection:
            assert bson.decode(connection.recv(1000)[21:])["n"] == 0


def test_replies_stay_under_16_megabytes(dump):
    with serve(dump) as server, connect(server) as client:
        assert len(client.logs.command("find", "large")["cursor"]["firstBatch"]) == 15
        assert [it["_id"] for it in client.logs.large.find()] == list(range(40))
        assert (
            refusal(lambda: client.logs.large.aggregate([{"$group": {"_id": 0, "all": {"$push": "$text"}}}])) == 10334
        )


def test_cursors_are_limited_can_be_closed_and_expire(dump):
    with serve(dump, "--max-cursors", "1") as server, connect(server) as client:
        with client.shop.orders.find() as first:
            next(first)
            assert refusal(client.shop.orders.find().next) == 261
        assert client.shop.orders.find().next() == ORDERS[0]
    with serve(dump, "--max-cursors", "1", "--cursor-timeout", "0.1") as server, connect(server) as client:
        forgotten = client.shop.orders.find()
        next(forgotten)
        for _ in range(600):
            with contextlib.suppress(OperationFailure):
                assert client.shop.orders.find().next() == ORDERS[0]
                break
            time.sleep(0.1)
        with pytest.raises(CursorNotFound):
            list(forgotten)


def test_connections_are_limited(dump):
    with serve(dump, "--max-connections", "1") as server, send(server, {"ping": 1}) as first:
        assert b"ok" in first.recv(100)
        with connect(server, serverSelectionTimeoutMS=200) as client, pytest.raises(ConnectionFailure):
            client.admin.command("ping")


def test_slow_queries_and_slow_clients_hold_up_no_other(dump):
    endless = {"aggregate": "orders", "pipeline": ENDLESS, "cursor": {}, "$db": "shop"}
    with serve(dump) as server, connect(server, socketTimeoutMS=300_000) as client:
        with pytest.raises(ExecutionTimeout):
            client.shop.orders.aggregate(ENDLESS, maxTimeMS=50)
        # More than the server runs at once, so they would keep every later query out unless they are cancelled.
        for connection in [send(server, endless) for _ in range(12)]:
            time.sleep(0.05)
            connection.close()
        running = send(server, endless)
        unread = send(server, {"find": "large", "$db": "logs"})
        assert client.shop.orders.count_documents({}) == 5000
    running.close()
    unread.close()


def test_many_clients_get_right_answers_while_some_leave(dump):
    """AGGROW_LOAD_SECONDS makes it longer."""
    end = time.monotonic() + float(os.environ.get("AGGROW_LOAD_SECONDS", 3))

    def work(seed):
        chance = random.Random(seed)
        answers = 0
        with connect(server) as client:
            while not answers or time.monotonic() < end:
                store = chance.randrange(7)
                expected = sorted((it for it in ORDERS if it["store"] == store), key=lambda it: it["amount"])
                assert list(client.shop.orders.find({"store": store}, batch_size=200).sort("amount")) == expected
                answers += 1
                if chance.random() < 0.1:
                    with send(server, {"aggregate": "orders", "pipeline": ENDLESS, "cursor": {}, "$db": "shop"}):
                        time.sleep(chance.random() / 10)
        return answers

    with serve(dump, "--memory-limit", "64M") as server, ThreadPoolExecutor(32) as pool:
        assert all(pool.map(work, range(32)))


@pytest.mark.skipif(not MONGOSH, reason="there is no mongosh")
def test_mongosh(dump, tmp_path):
    settings = {"enableTelemetry": False, "updateURL": "", "snippetIndexSourceURLs": "", "disableGreetingMessage": True}
    (tmp_path / ".mongodb/mongosh").mkdir(parents=True)
    (tmp_path / ".mongodb/mongosh/config").write_text(json.dumps(settings))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "MONGOSH_FORCE_DISABLE_TELEMETRY_FOR_TESTING": "1",
    }
    lines = {
        "show dbs": "logs",
        "use shop": "switched to db shop",
        "show collections": "[view]",
        "db.orders.find({}, {_id: 1}).sort({_id: -1}).limit(2)": "[ { _id: 4999 }, { _id: 4998 } ]",
        "'count ' + db.orders.countDocuments({store: 0})": "count 715",
        f"db.orders.aggregate([{json.dumps(HIGHEST)}])": "ids: [ 4998, 4999 ]",
        "db.orders.find().sort({amount: 1}).limit(1).explain()": "TopK",
        "'all ' + db.orders.find().batchSize(50).toArray().length": "all 5000",
        "'stats ' + db.orders.stats().count": "stats 5000",
        "db.orders.insertOne({})": "read-only",
    }
    with serve(dump, "--user", "ana") as server:

        def shell(password):
            command = [MONGOSH, "--quiet", "--norc", server.uri, "--password", password]
            done = subprocess.run(
                command, input="\n".join(lines) + "\n", env=environment, capture_output=True, text=True
            )
            return done.stdout + done.stderr

        output = shell(PASSWORD)
        assert [line for line, expected in lines.items() if expected not in output] == [], output
        assert "the login failed" in shell("not sesame")


def test_places_need_a_declared_index_and_vectors_a_similarity():
    datasets = Path(__file__).parents[2] / "datasets"
    near = {"location": {"$near": {"$geometry": {"type": "Point", "coordinates": [5, 43]}}}}
    search = {"index": "any", "path": "taste", "queryVector": [0, 0, 1], "numCandidates": 10, "limit": 1}
    with serve(datasets, "--similarity", "cosine") as server, connect(server) as client:
        cafes = client.datasets.cafes
        assert refusal(lambda: cafes.find_one(near)) == 291
        cafes.create_index([("location", "2dsphere")])
        assert cafes.find_one(near)["name"] == "Harbour Beans"
        assert [cafe["name"] for cafe in cafes.aggregate([{"$vectorSearch": search}])] == ["Lantern"]

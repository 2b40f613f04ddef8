"""PyMongo's reads. Each runs on `aggrow.open` and, through PyMongo, on a mongod, and the two must agree."""

import aggrow
import bson
import pymongo
import pytest
from pymongo.collation import Collation
from pymongo.errors import InvalidOperation, OperationFailure

USERS = [
    {"_id": 3, "name": "bo", "age": 30, "tags": ["a", "b"], "home": {"city": "Oslo"}},
    {"_id": 1, "name": "Ana", "age": 41, "tags": ["b"], "home": {"city": "Lima"}},
    {"_id": 4, "name": "cy", "age": 30, "tags": []},
    {"_id": 2, "name": "ana", "home": {"city": "Oslo"}},
]
CASELESS = Collation("en", strength=2)


@pytest.fixture(scope="module")
def mongodb(mongod):
    mongod.test.users.insert_many(USERS)
    mongod.test.fs.files.insert_one({"_id": 1})
    return mongod.test


def read_again(cursor):
    return [next(cursor), list(cursor.clone()), list(cursor), cursor.alive, list(cursor.rewind().limit(1))]


def changed_too_late(cursor):
    next(cursor)
    cursor.limit(1)


def closed(cursor):
    cursor.close()
    return list(cursor)


READS = [
    lambda db: list(db.users.find()),
    lambda db: list(db.users.find({"age": 30}, ["name"]).sort("name", pymongo.DESCENDING)),
    lambda db: list(db.users.find({}, {"_id": False, "tags": {"$slice": 1}}, 1, 2, sort=[("age", -1), "_id"])),
    lambda db: list(db.users.find({"tags": "b"}, {"tags.$": 1}, batch_size=1, no_cursor_timeout=False)),
    lambda db: db.users.find().limit(2).skip(1).sort({"_id": 1}).batch_size(5).max_time_ms(9999).to_list(),
    lambda db: list(db.users.find().sort("_id").limit(-2)),
    lambda db: list(db.users.find({"name": "ANA"}).collation(CASELESS).comment("c")),
    lambda db: list(db.users.find().hint([("_id", 1)]).limit(2)),
    lambda db: list(db.users.find().sort("$natural", -1).limit(2)),
    lambda db: list(db.users.find({"$expr": {"$gt": ["$age", "$$least"]}}, let={"least": 35})),
    lambda db: list(db.users.find({"name": bson.Regex("^a", "i")}).where("this.age > 1")),
    lambda db: [db.users.find().sort("_id")[1], list(db.users.find().sort("_id")[1:3]), list(db.users.find()[2:2])],
    lambda db: db.users.find()[9],
    lambda db: list(db.users.find()[2:2][0:1]),
    lambda db: list(db.users.find().hint("_id_").sort("$natural", -1)),
    lambda db: [db.list_collection_names(filter={"name": {"$regex": "^u"}}), db.users == db["users"]],
    lambda db: read_again(db.users.find().sort("_id")),
    lambda db: changed_too_late(db.users.find()),
    lambda db: closed(db.users.find()),
    lambda db: list(db.users.find({"$nope": 1})),
    lambda db: [db.users.find_one(), db.users.find_one(2), db.users.find_one({"age": 0})],
    lambda db: db.users.find_one({"age": 30}, {"name": 1}, sort=[("_id", -1)]),
    lambda db: [db.users.count_documents({"age": 30}), db.users.count_documents({"age": 0})],
    lambda db: db.users.count_documents({"name": "ana"}, skip=1, limit=5, collation=CASELESS),
    lambda db: db.users.estimated_document_count(),
    lambda db: [db.users.distinct("tags"), db.users.distinct("home.city", {"age": {"$gt": 35}})],
    lambda db: db.users.find({"age": 30}).limit(1).distinct("name"),
    lambda db: [sorted(db.list_collection_names()), db.fs.files.find_one(), db["users"].full_name],
    lambda db: type(db.get_collection("users", bson.CodecOptions(document_class=bson.SON)).find_one()),
    lambda db: [list(db.absent.find()), db.absent.count_documents({}), db.absent.distinct("a")],
]


def outcome(read, db):
    try:
        return read(db)
    except OperationFailure as failure:
        return failure.code
    except (IndexError, InvalidOperation) as failure:
        return type(failure)


@pytest.mark.parametrize("read", READS, ids=range(len(READS)))
def test_a_read_gives_what_pymongo_does(read, mongodb):
    db = aggrow.open({"users": USERS, "fs.files": [{"_id": 1}]}, strict=True)
    assert outcome(read, db) == outcome(read, mongodb)


def test_a_cursor_is_a_result_too():
    cursor = aggrow.open({"users": USERS}).users.find({}, ["age"])
    assert "Scan" in cursor.explain() and cursor.to_polars().height == 4
    assert cursor.sort("_id").limit(1).to_pandas().to_dict("records") == [{"_id": 1, "age": 41}]


def test_a_write_or_a_wrong_name_is_an_error():
    db = aggrow.open({"users": USERS})
    with pytest.raises(TypeError, match="no method insert_one"):
        db.users.insert_one({})
    with pytest.raises(aggrow.Error, match=r'no collection "user", only \[users\]'):
        db.user.find_one()

"""Documents through a table and back."""

import datetime as dt
import decimal
import subprocess
import sys
import uuid
from pathlib import Path

import aggrow
import bson
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROOT = Path(__file__).parents[2]
FILES = sorted([*(ROOT / "datasets").glob("*.*s*n*"), *(ROOT.parent / "shared" / "real").glob("*.*son")])
ID = bson.ObjectId("65a1f0c2e4b0a1b2c3d4e5f6")
KEY = uuid.UUID(int=7)
PRICE = bson.Decimal128("19.90")
INNER = {"id": ID, "key": KEY, "price": PRICE, "at": bson.Timestamp(1, 2), "old": bson.Binary(bytes(16), 3)}
DEEP = {**INNER, "inner": INNER, "ids": [ID], "keys": [[KEY]], "lines": [INNER, {**INNER, "prices": [PRICE]}]}

every_table = pytest.mark.parametrize("convert", ["to_arrow", "to_pandas", "to_polars"])
pytestmark = pytest.mark.filterwarnings("ignore:.*(several types|rare or repeated|more fields):aggrow.DataWarning")


def back(source, convert):
    return list(aggrow.aggregate(getattr(aggrow.aggregate(source, []), convert)(), []))


def kept(value):
    """What docs/python.md says survives: all but null against missing, the order of fields and a number's width."""
    if isinstance(value, dict):
        return {name: kept(inner) for name, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [kept(item) for item in value]
    if isinstance(value, bson.Decimal128):
        return ("decimal", value.to_decimal())
    return ("number", value) if type(value) in (int, bson.Int64, float) else (type(value), value)


def number_types(value, path="", found=None):
    found = {} if found is None else found
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else (("[]", item) for item in value):
            number_types(inner, f"{path}.{name}", found)
    elif type(value) in (int, bson.Int64, float):
        found.setdefault(path, set()).add(type(value))
    return found


@every_table
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_collection_keeps_its_values_and_types(path, convert):
    original = list(aggrow.aggregate(path, []))
    returned = back(path, convert)
    assert original and kept(returned) == kept(original)
    returned_types = number_types(returned)
    changed = [at for at, types in number_types(original).items() if len(types) == 1 and returned_types[at] != types]
    assert changed == []


@every_table
def test_bsons_own_types_survive_at_any_depth(convert):
    assert kept(back([DEEP, {}], convert)) == kept([DEEP, {}])


@every_table
def test_an_id_from_a_table_is_matched_and_joined(convert):
    users = getattr(aggrow.aggregate([{"_id": ID, "key": KEY}], []), convert)()
    assert len(list(aggrow.aggregate(users, [{"$match": {"_id": ID, "key": KEY}}]))) == 1
    join = [{"$lookup": {"from": "users", "localField": "by", "foreignField": "_id", "as": "user"}}]
    assert next(aggrow.aggregate([{"by": ID}], join, collections={"users": users}))["user"] == [{"_id": ID, "key": KEY}]


@every_table
def test_a_field_of_several_types_is_one_field_again(convert):
    values = [1.5, "free", True, ID, KEY, [1, "a"], {"a": 1}, {}, b"x", dt.datetime(2024, 1, 1), bson.MinKey(), None]
    documents = [{"v": value, "in": {"v": value}} for value in [*values, 2.5]]
    assert kept(back(documents, convert)) == kept(documents)
    table = getattr(aggrow.aggregate(documents, []), convert)()
    assert list(aggrow.aggregate(table, [{"$match": {"v": "free"}}, {"$count": "n"}])) == [{"n": 1}]


def test_they_look_like_themselves():
    result = aggrow.aggregate([{"id": ID, "key": KEY, "price": PRICE, "inner": {"ids": [ID], "key": KEY}}], [])
    row = {"id": ID, "key": KEY, "price": decimal.Decimal("19.90"), "inner": {"ids": [ID], "key": KEY}}
    assert result.to_arrow().to_pylist() == result.to_pandas().to_dict("records") == [row]
    assert result.to_arrow().select(["id"]).to_pandas()["id"].tolist() == [ID]
    assert result.to_polars().schema["id"].ext_name() == "pymongoarrow.objectid"


def test_an_id_outlives_a_join_in_each_library():
    result = aggrow.aggregate([{"id": ID}], [])
    for joined in [
        result.to_arrow().join(result.to_arrow(), "id"),
        result.to_pandas().merge(result.to_pandas(), on="id"),
        result.to_polars().join(result.to_polars(), on="id"),
    ]:
        assert list(aggrow.aggregate(joined, [])) == [{"id": ID}]


def mean_of(*groups):
    documents = [{"g": number, "v": value} for number, values in enumerate(groups) for value in values]
    return aggrow.aggregate(documents, [{"$group": {"_id": "$g", "mean": {"$avg": "$v"}, "sum": {"$sum": "$v"}}}])


def as_decimals(*texts):
    return [bson.Decimal128(text) for text in texts]


@pytest.mark.filterwarnings("error::aggrow.DataWarning")
def test_decimal_means_and_sums_are_one_column_of_numbers():
    result = mean_of(as_decimals("1", "0", "0"), as_decimals("1234567.1", "0", "1E+3"), [1, 2], [], [None])
    exact = [next(iter(mean_of(as_decimals("1", "0", "0"))))["mean"].to_decimal()]
    exact += [decimal.Decimal("411855.7"), decimal.Decimal("1.5"), None]
    assert result.to_arrow()["mean"].to_pylist() == result.to_pandas()["mean"].tolist() == exact
    assert result.to_arrow()["sum"].to_pylist() == result.to_polars()["sum"].to_list() == [1, exact[1] * 3, 3, 0]
    rounded = result.to_polars()["mean"].to_list()
    assert rounded[1:] == exact[1:] and abs(rounded[0] - exact[0]) < 1e-25
    assert duckdb.sql("SELECT round(sum(mean), 2)::text FROM result").fetchall() == [("411857.53",)]


@every_table
@pytest.mark.parametrize("texts", [("NaN", "-Infinity", "1.5"), ("1E+6000", "1E-6000"), ("1E+30", "1E-20", "-0.0")])
def test_decimals_that_no_fixed_point_holds_are_not_rounded(convert, texts):
    returned = back([{"d": value} for value in as_decimals(*texts)], convert)
    pairs = zip((document["d"].to_decimal() for document in returned), map(decimal.Decimal, texts), strict=True)
    assert all(left == right or (left.is_nan() and right.is_nan()) for left, right in pairs)


def test_integers_and_booleans_with_gaps_keep_their_kind_in_pandas():
    frame = aggrow.aggregate([{"n": 1, "big": 2**60 + 1, "on": True}, {}], []).to_pandas()
    assert [str(dtype) for dtype in frame.dtypes] == ["Int32", "Int64", "boolean"]
    assert frame["big"].sum() == 2**60 + 1 and frame["n"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "schema",
    [
        {"n": int, "x": pl.Float64, "s": str, "o": {"tags": [str]}},
        pl.Schema({"n": pl.Int64, "x": pl.Float64, "s": pl.String, "o": pl.Struct({"tags": pl.List(pl.String)})}),
        pa.schema({"n": pa.int8(), "x": pa.float32(), "s": pa.string(), "o": pa.struct({"tags": pa.list_(pa.utf8())})}),
    ],
)
def test_a_schema_fixes_the_columns(schema):
    documents = [{"s": "a", "x": PRICE, "n": 2.0, "other": 1, "o": {"tags": ["b", None], "more": 1}}, {"x": 1}]
    rows = [{"n": 2, "x": pytest.approx(19.9), "s": "a", "o": {"tags": ["b", None]}}, dict(n=None, x=1, s=None, o=None)]
    result = aggrow.aggregate(documents, [], schema=schema)
    assert result.to_arrow().to_pylist() == result.to_polars().to_dicts() == pa.table(result).to_pylist() == rows
    assert result.to_pandas()["o"].tolist() == [row["o"] for row in rows]
    empty = aggrow.aggregate([], [])
    assert empty.to_arrow(schema).schema == result.to_arrow().schema
    assert list(empty.to_pandas(schema).columns) == empty.to_polars(schema=schema).columns == ["n", "x", "s", "o"]


@every_table
def test_a_schema_has_bsons_own_types(convert):
    schema = {"id": bson.ObjectId, "key": uuid.UUID, "price": bson.Decimal128, "ids": [bson.ObjectId]}
    table = getattr(aggrow.aggregate([DEEP], []), convert)(schema)
    assert list(aggrow.aggregate(table, [])) == [{name: DEEP[name] for name in schema}]


@pytest.mark.parametrize(
    ("schema", "code", "text"),
    [
        ({"o": {"n": int}}, 14, 'column "o": column "n": the schema has Int64, which cannot hold the double 2.5'),
        ({"s": [str]}, 14, "cannot hold the string"),
        ({"big": pa.int32()}, 14, "cannot hold the long"),
        ({"big": pa.decimal128(5, 2)}, 14, "cannot hold the long"),
        (pa.schema([pa.field("none", pa.int32(), nullable=False)]), 14, "allows no null"),
        ({"o.n": float}, 2, "is named as a path"),
        ({"s": pa.duration("s")}, 238, "Duration"),
    ],
)
def test_what_a_schema_cannot_hold_is_an_error(schema, code, text):
    with pytest.raises(aggrow.Error, match=text) as caught:
        aggrow.aggregate([{"o": {"n": 2.5}, "s": "a", "big": 2**40}], []).to_arrow(schema)
    assert caught.value.code == code


def test_with_a_schema_batches_come_before_the_source_ends():
    endless = ({"n": 1} for _ in iter(int, 1))
    reader = pa.RecordBatchReader.from_stream(aggrow.aggregate(endless, [], schema={"n": int}))
    assert reader.read_next_batch()["n"][0].as_py() == 1


def test_pymongoarrow_and_aggrow_read_each_others_tables():
    """It registers its types for the whole process, so it has one of its own."""
    program = """if True:
        import uuid, aggrow, bson
        id = bson.ObjectId()
        documents = [{"_id": id, "key": uuid.UUID(int=7), "price": bson.Decimal128("1.50"), "o": {"ids": [id]}}]
        result = aggrow.aggregate(documents, [])
        before = [result.to_arrow(), result.to_polars()]

        from pymongoarrow.api import Schema
        from pymongoarrow.context import PyMongoArrowContext
        from pymongoarrow.types import ObjectIdType

        assert result.to_arrow().schema.field("_id").type == ObjectIdType()
        declared = result.to_arrow(Schema({"_id": bson.ObjectId, "price": bson.Decimal128}))
        assert declared.to_pylist() == [{"_id": id, "price": documents[0]["price"]}]
        context = PyMongoArrowContext(None)
        context.process_bson_stream(result._bson())
        theirs = context.finish()
        ours = [result.to_arrow(), result.to_pandas(), result.to_polars()]
        for table in [*before, *ours, theirs]:
            assert list(aggrow.aggregate(table, [])) == documents, table
        flat = [{name: documents[0][name] for name in ("_id", "key", "price")}]
        assert list(aggrow.aggregate(theirs.drop_columns("o").to_pandas(), [])) == flat
    """
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_frame_of_pymongos_documents_is_read_as_they_were():
    documents = [{"_id": ID, "v": 1, "o": INNER, "tags": ["a", 1]}, {"_id": KEY, "v": "x", "tags": []}]
    assert list(aggrow.aggregate(pd.DataFrame(documents), [], nulls="missing")) == documents

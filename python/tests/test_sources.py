import datetime as dt
import decimal
import json
import re
import uuid
from pathlib import Path

import aggrow
import bson
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from pymongo.collation import Collation

DATASETS = Path(__file__).parents[2] / "datasets"
SALES = [{"store": store, "amount": amount} for store, amount in [("a", 3.0), ("b", 1.5), ("a", 0.5), ("a", 9.0)]]
LOWEST = [{"$group": {"_id": "$store", "low": {"$bottomN": {"n": 2, "sortBy": {"amount": -1}, "output": "$amount"}}}}]
EXPECTED = [{"_id": "a", "low": [3.0, 0.5]}, {"_id": "b", "low": [1.5]}]
TABLE = pa.Table.from_pylist(SALES)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SALES,
        lambda: iter(SALES),
        lambda: TABLE,
        lambda: TABLE.to_batches()[0],
        lambda: TABLE.to_reader(max_chunksize=1),
        lambda: pyarrow.dataset.dataset(TABLE),
        lambda: pl.DataFrame(SALES),
        lambda: pl.DataFrame(SALES).cast({"store": pl.Categorical}).lazy(),
        lambda: pd.DataFrame(SALES),
        lambda: duckdb.from_arrow(TABLE),
        lambda: aggrow.aggregate(SALES, []),
    ],
)
def test_every_kind_of_source_gives_the_same_answer_again_and_again(make):
    result = aggrow.aggregate(make(), LOWEST)
    duckdb.sql("SELECT 1").fetchall()
    assert result.to_list() == list(result) == result.to_arrow().to_pylist() == EXPECTED


def test_paths_globs_and_text_pipelines(tmp_path):
    for number, sale in enumerate(SALES):
        (tmp_path / f"{number}.json").write_text(json.dumps(sale))
    for source in [tmp_path, f"{tmp_path}/*.json", sorted(tmp_path.iterdir())]:
        assert list(aggrow.aggregate(source, f"db.sales.aggregate({json.dumps(LOWEST)})")) == EXPECTED
    (tmp_path / "odd.txt").write_bytes("a|b\n1,500|é\n".encode("latin-1"))
    read = aggrow.aggregate(tmp_path / "odd.txt", [], input_format="csv", delimiter="|", decimal=",", encoding="latin1")
    assert list(read) == [{"a": 1.5, "b": "é"}]


def test_csv_options_settle_what_the_cells_leave_open(tmp_path):
    table = tmp_path / "a.csv"
    table.write_text('zip,day,note\nfirst,second,third\n10115,03/02/2026,"x\nthe end\n')
    options = {"quoting": "none", "skip_rows": 1, "skip_footer": 1, "column_types": {"zip": "text"}}
    with pytest.raises(aggrow.Error, match="date-order"):
        list(aggrow.aggregate(table, [], **options))
    read = aggrow.aggregate(table, [], date_order="dmy", **options)
    assert list(read) == [{"zip": "10115", "day": dt.datetime(2026, 2, 3), "note": '"x'}]


def test_bson_types_come_back_as_they_went_in():
    document = {
        "_id": bson.ObjectId(),
        "long": bson.Int64(1),
        "exact": bson.Decimal128("1.50"),
        "at": dt.datetime(2024, 2, 29, 12),
        "far": bson.DatetimeMS(2**60),
        "uuid": uuid.uuid4(),
        "old": bson.Binary(bytes(16), 3),
        "nested": [None, {"r": bson.Regex("a+", re.IGNORECASE.value), "t": bson.Timestamp(1, 2)}],
    }
    assert repr(list(aggrow.aggregate([document], []))) == repr([document])
    assert repr(list(aggrow.aggregate(None, [{"$documents": ["$$d"]}], let={"d": document}))) == repr([document])


def test_a_folder_opens_in_pymongos_manner(tmp_path):
    db = aggrow.open(DATASETS, threads=1)
    assert db.list_collection_names() == ["cafes", "movies", "pets", "scores", "stores"]
    count = [{"$count": "n"}]
    assert next(db.movies.aggregate(count, allowDiskUse=True)) == db["movies"].aggregate(count).next() == {"n": 400}
    assert list(db.aggregate("db.movies.aggregate([{$limit: 2}, {$count: 'n'}])")) == [{"n": 2}]
    assert list(db.movies.aggregate([*count, {"$out": "n"}], out_dir=tmp_path)) == []
    assert bson.decode((tmp_path / "n.bson").read_bytes())["n"] == 400


def test_a_collection_that_is_not_there_is_an_error_unless_strict():
    db = aggrow.open(DATASETS)
    for collection, pipeline in [(db.film, []), (db.movies, [{"$limit": 1}, {"$unionWith": "film"}])]:
        with pytest.raises(
            aggrow.Error, match=r'no collection "film", only \[cafes, movies, pets, scores, stores\]'
        ) as caught:
            list(collection.aggregate(pipeline))
        assert caught.value.code == 26
    assert list(db.film.aggregate([], strict=True)) == []


def test_a_warning_points_at_the_callers_line(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "oplog.bson").write_bytes(bson.encode({"op": "n"}))
    (tmp_path / "shop" / "orders.bson").write_bytes(bson.encode({"_id": 1}))
    (tmp_path / "shop" / "orders.metadata.json").write_text("{}")
    with pytest.warns(aggrow.DataWarning, match="oplog") as caught:
        assert list(aggrow.open(tmp_path).orders.aggregate([])) == [{"_id": 1}]
    assert caught[0].filename == __file__


def test_a_list_of_paths_keeps_its_partitions(tmp_path):
    for month in ("09", "10"):
        (tmp_path / f"month={month}").mkdir()
        (tmp_path / f"month={month}" / "part-0").write_text("{}")
    assert list(aggrow.aggregate(sorted(tmp_path.glob("*/*")), [])) == [{"month": 9}, {"month": 10}]


def test_other_collections_collation_and_text():
    join = [{"$limit": 1}, {"$lookup": {"from": "names", "localField": "store", "foreignField": "_id", "as": "j"}}]
    names = pl.DataFrame({"_id": ["A"], "name": ["Apple trees"]})
    result = aggrow.aggregate(TABLE, join, collections={"names": names}, collation=Collation("en", strength=2))
    assert next(result)["j"] == names.to_dicts()
    search = [{"$match": {"$text": {"$search": "tree"}}}]
    assert list(aggrow.aggregate(names, search, text_index={"name": 1})) == names.to_dicts()


def test_the_nearest_vectors_of_a_table():
    vectors = pl.DataFrame(
        {"n": [1, 2, 3], "v": [[0, 1], [3, 4], [1, 1]]}, {"n": pl.Int32, "v": pl.Array(pl.Float32, 2)}
    )
    search = [{"$vectorSearch": {"path": "v", "queryVector": [1, 1], "limit": 1}}]
    for similarity, nearest in [("euclidean", 3), ("dotProduct", 2)]:
        assert next(aggrow.aggregate(vectors, search, similarity=similarity))["n"] == nearest


def failing_reader():
    def batches():
        yield TABLE.to_batches()[0]
        raise OSError("the cable came out")

    return pa.RecordBatchReader.from_batches(TABLE.schema, batches())


@pytest.mark.parametrize(
    ("make", "code", "text"),
    [
        (lambda: pa.table({"n": [1], "wait": [pa.MonthDayNano([1, 0, 0])]}), 238, 'column "wait"'),
        (lambda: pa.table({"o": [{"big": 2**64 - 1}]}, pa.schema({"o": pa.struct({"big": pa.uint64()})})), 15, '"big"'),
        (
            lambda: [{}, {"a": [0, {"b": decimal.Decimal(1)}]}],
            2,
            "index 1, field 'a.1.b': BSON cannot hold this Decimal",
        ),
        (lambda: [{"n": 2**70}], 2, "field 'n'"),
        (lambda: [{"a": {1: 2}}], 2, "field 'a'"),
        (lambda: [{}, 7], 2, "index 1 is of type int"),
        (lambda: pd.DataFrame({"odd": [1, {"z": 1j}]}), 2, "row 1, field 'odd.z'"),
        (lambda: iter([{}, 7]), 2, "index 1 is of type int"),
        (lambda: duckdb.sql("SELECT 1 id, 2 id"), 2, 'two columns have the name "id"'),
        (failing_reader, 39, "the cable came out"),
        (lambda: "absent.bson", 29, "absent.bson"),
    ],
)
def test_bad_input_names_its_place(make, code, text):
    with pytest.raises(aggrow.Error, match=re.escape(text)) as caught:
        list(aggrow.aggregate(make(), []))
    assert caught.value.code == code


def test_a_stream_that_has_been_read_is_an_error_and_never_empty():
    result = aggrow.aggregate(TABLE.to_reader(), [])
    assert list(result) == SALES
    with pytest.raises(aggrow.Error, match="only once"):
        list(result)


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="not dict"):
        aggrow.aggregate({"a": 1}, [])
    with pytest.raises(TypeError, match="no option 'thread'"):
        aggrow.aggregate([], [], thread=1)
    with pytest.raises(aggrow.Error, match="memory_limit"):
        aggrow.aggregate([], [], memory_limit="much")


def test_a_pandas_index_is_a_field_if_it_has_a_name():
    frame = pd.DataFrame({"_id": [1, 2, 3], "v": [7, 8, 9]})
    assert list(aggrow.aggregate(frame.set_index("_id"), [{"$match": {"_id": 2}}])) == [{"_id": 2, "v": 8}]
    assert list(aggrow.aggregate(frame.iloc[[2, 0, 1]], [{"$limit": 1}])) == [{"_id": 3, "v": 9}]


def test_paths_mean_what_they_did_at_the_call(tmp_path, monkeypatch):
    (folder := tmp_path / "[a]").mkdir()
    (folder / "x.json").write_text('{"a": 1}')
    monkeypatch.chdir(folder)
    results = [aggrow.aggregate(source, []) for source in ["x.json", "*.json", Path().glob("*.json")]]
    monkeypatch.chdir(tmp_path)
    assert [list(result) for result in results] == [[{"a": 1}]] * 3


def test_a_call_adds_to_the_collections_of_its_database():
    db = aggrow.open(DATASETS, collections={"u": [{"u": 1}]})
    assert list(db.u.aggregate([{"$unionWith": "w"}], collections={"w": [{"w": 1}]})) == [{"u": 1}, {"w": 1}]


def test_duckdb_feeds_a_result_and_queries_it_through_two_cursors():
    connection = duckdb.connect()
    result = aggrow.aggregate(connection.cursor().sql("FROM range(5000)").to_arrow_reader(1000), [{"$count": "n"}])
    assert connection.from_arrow(result).fetchall() == [(5000,)]

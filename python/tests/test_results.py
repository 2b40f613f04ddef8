import datetime as dt
import pickle
from itertools import islice

import aggrow
import bson
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

UNIFORM = [
    {"n": 1, "big": 2**60 + 1, "x": 0.5, "s": "é", "at": dt.datetime(2024, 1, 1), "o": {"tags": ["a"]}},
    {"x": 2, "n": 2, "s": None, "at": dt.datetime(2024, 1, 2), "o": {"tags": []}},
]


def test_uniform_results_have_plain_types():
    result = aggrow.aggregate(UNIFORM, [])
    table = result.to_arrow()
    assert [str(kind).replace(" not null", "") for kind in table.schema.types] == [
        "int32",
        "int64",
        "double",
        "string",
        "timestamp[ms, tz=UTC]",
        "struct<tags: list<item: string>>",
    ]
    assert table.column_names == list(UNIFORM[0]) == result.to_polars().columns == list(result.to_pandas().columns)
    assert (
        table["big"].to_pylist()
        == list(result.to_polars()["big"])
        == list(result.to_pandas()["big"].to_numpy(object, na_value=None))
        == [2**60 + 1, None]
    )
    assert duckdb.sql("SELECT sum(x) FROM result").fetchall() == [(2.5,)]


@pytest.mark.parametrize("convert", ["to_arrow", "to_polars", "to_pandas"])
def test_a_mixed_field_becomes_a_column_for_each_type_with_a_warning(convert):
    result = aggrow.aggregate([{"price": 2.5}, {"price": "free"}, {"price": 1}], [])
    with pytest.warns(aggrow.DataWarning, match='"price" has several types'):
        table = pa.table(getattr(result, convert)())
    assert table.to_pydict() == {"price": [2.5, None, 1.0], "price$string": [None, "free", None]}


def test_an_empty_result_has_every_form():
    result = aggrow.aggregate([], [])
    assert (list(result), result.to_arrow().shape, result.to_polars().shape, result.to_pandas().shape[0]) == (
        [],
        (0, 0),
        (0, 0),
        0,
    )
    assert repr(result).endswith("(0 documents)")


def test_it_is_a_cursor():
    with aggrow.aggregate([{"n": n} for n in range(5)], []) as cursor:
        assert (next(cursor), cursor.to_list(2), list(cursor)) == ({"n": 0}, [{"n": 1}, {"n": 2}], [{"n": 3}, {"n": 4}])
    assert cursor.to_list(1) == []


def test_a_written_file_keeps_everything_and_never_replaces_an_input(tmp_path):
    documents = [{"_id": bson.ObjectId(), "v": bson.Int64(1)}, {"v": "x", "w": None}]
    path = tmp_path / "out.parquet"
    aggrow.aggregate(documents, []).write(path)
    assert repr(list(aggrow.aggregate(path, []))) == repr(documents)
    assert pq.read_table(path).num_rows == 2
    with pytest.raises(aggrow.Error, match="is an input"):
        aggrow.aggregate(path, []).write(path)
    with pytest.raises(aggrow.Error, match="names no format"):
        aggrow.aggregate(documents, []).write(tmp_path / "out.xyz")
    assert list(tmp_path.iterdir()) == [path]


def test_a_notebook_shows_text_as_text_and_uses_up_no_stream():
    table = pa.table({"<b>": ["<script>\x1b"] * 30})
    result = aggrow.aggregate(table.to_reader(), [{"$set": {"_id": 1}}])
    page = result._repr_html_()
    assert "<script>" not in page and "<b>" not in page and page.count("&lt;script&gt;") == 20
    assert "\x1b" not in repr(result) and repr(result).endswith("(the first 20 documents)")
    assert [list(document) for document in result] == [["<b>", "_id"]] * 30


def test_errors_have_mongodbs_code():
    with pytest.raises(aggrow.Error, match=r"did you mean \$limit") as caught:
        aggrow.aggregate([], [{"$limt": 1}])
    assert pickle.loads(pickle.dumps(caught.value)).code == 40324
    failing = aggrow.aggregate([{"a": "x"}], [{"$set": {"b": {"$abs": "$a"}}}])
    for take in [list, aggrow.Result.to_arrow, aggrow.Result.to_polars, aggrow.Result.to_pandas]:
        with pytest.raises(aggrow.Error) as caught:
            take(failing)
        assert caught.value.code == 28765
    assert "TopK" in aggrow.aggregate([], [{"$sort": {"a": 1}}, {"$limit": 1}]).explain(analyze=True)


def test_a_collections_result_is_taken_once_as_in_pymongo(tmp_path):
    cursor = aggrow.open(tmp_path, collections={"c": [{"n": n} for n in range(3)]}).c.aggregate([])
    assert [len(list(islice(cursor, 2))) for _ in range(3)] == [2, 1, 0]
    assert cursor.to_arrow().num_rows == 3


def test_a_cursor_that_has_failed_does_not_look_finished():
    cursor = aggrow.aggregate([{"a": 0}], [{"$set": {"b": {"$divide": [1, "$a"]}}}])
    for take in [next, list, aggrow.Result.to_list]:
        with pytest.raises(aggrow.Error):
            take(cursor)


def test_a_pipeline_that_stores_has_nothing_to_write(tmp_path):
    with pytest.raises(aggrow.Error, match="has written its file"):
        aggrow.aggregate([{"_id": 1}], [{"$out": "z"}], out_dir=tmp_path).write(tmp_path / "z.bson")
    assert bson.decode((tmp_path / "z.bson").read_bytes()) == {"_id": 1}


def test_a_read_only_file_or_one_of_another_kind_is_not_overwritten(tmp_path):
    for name, mode, format, refusal in [
        ("kept.json", 0o444, None, "read-only"),
        ("notes.docx", 0o644, None, "names no format"),
        ("book.xls", 0o644, "csv", "aggrow does not write"),
        ("table.parquet", 0o644, "json", "another format"),
    ]:
        (tmp_path / name).write_text("mine")
        (tmp_path / name).chmod(mode)
        with pytest.raises(aggrow.Error, match=refusal):
            aggrow.aggregate([{"a": 1}], []).write(tmp_path / name, format)
        assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize(
    "uri",
    [
        "mongodb://me:hunter2@127.0.0.1:1/shop?serverSelectionTimeoutMS=20",
        "mongodb://127.0.0.1:1/?proxyPassword=hunter2",
        "s3://me:hunter2@b/a",
    ],
)
def test_no_exception_shows_a_password(uri):
    result = aggrow.aggregate([{}], [])
    for work in [
        lambda: aggrow.open(uri),
        lambda: aggrow.aggregate(uri, []),
        lambda: aggrow.aggregate([{}], uri),
        lambda: aggrow.aggregate([{}], [], collections={"other": uri}),
        lambda: result.write(uri),
        lambda: result.write(uri, "json"),
        lambda: result.write_parts(uri),
    ]:
        with pytest.raises(aggrow.Error) as caught:
            work()
        assert "hunter2" not in repr(caught.value)

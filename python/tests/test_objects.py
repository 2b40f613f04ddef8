"""Sources that are Python's own objects: columns of them, iterators and open files."""

import datetime as dt
import decimal
import gzip
import io
import itertools
import os
import sqlite3

import aggrow
import bson
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ID = bson.ObjectId("65a1f0c2e4b0a1b2c3d4e5f6")
DOCUMENTS = [{"n": n} for n in range(3)]
COUNT = [{"$count": "n"}]


def values(frame):
    return [document["v"] for document in aggrow.aggregate(frame, [])]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([dt.date(2024, 1, 1), dt.datetime(2024, 1, 2, 13)], [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2, 13)]),
        (["a", None, np.nan], ["a", None, None]),
        (["a", bson.Code("b")], ["a", bson.Code("b")]),
        ([1.5, True, 2], [1.5, True, 2]),
        ([pd.Period("2024-03"), "x"], [dt.datetime(2024, 3, 1), "x"]),
        ([[pd.NaT], {"at": pd.NaT}], [[None], {"at": None}]),
        ([ID, np.nan, pd.NA, pd.NaT, None], [ID, None, None, None, None]),
        ([np.arange(2), {"a": np.float32(0.5)}, np.bool_(True)], [[0, 1], {"a": 0.5}, True]),
        ([decimal.Decimal("1.50"), decimal.Decimal("NaN")], [bson.Decimal128("1.50"), bson.Decimal128("NaN")]),
        ([dt.timedelta(microseconds=-1500), dt.time(0, 1)], [bson.Int64(-1), bson.Int64(60000)]),
    ],
)
def test_an_object_column_is_read_value_by_value(given, expected):
    assert repr(values(pd.DataFrame({"v": pd.Series(given, dtype=object)}))) == repr(expected)


def test_a_period_is_its_start_wherever_it_stands():
    periods = pd.period_range("2024-01", periods=2, freq="Q-MAR", name="v")
    starts = [dt.datetime(2024, 1, 1), dt.datetime(2024, 4, 1)]
    for frame in [
        pd.DataFrame({"v": periods}),
        pd.DataFrame({"v": pd.Categorical(periods)}),
        pd.DataFrame(index=periods),
    ]:
        assert values(frame) == starts


@pytest.mark.parametrize("library", [pd, pl])
def test_an_object_column_is_read_only_if_needed_and_as_far_as_needed(library):
    odd = [ID] * 500_000 + [object()]
    series = pd.Series(odd) if library is pd else pl.Series(odd, dtype=pl.Object)
    frame = library.DataFrame({"a": range(len(odd)), "v": series, "z": 1})
    assert list(aggrow.aggregate(frame, [{"$group": {"_id": "$z", "n": {"$max": "$a"}}}])) == [{"_id": 1, "n": 500_000}]
    assert list(aggrow.aggregate(frame, [{"$skip": 9000}, {"$limit": 1}])) == [{"a": 9000, "v": ID, "z": 1}]
    with pytest.raises(aggrow.Error, match="row 500000, field 'v': BSON cannot hold this object") as caught:
        list(aggrow.aggregate(frame, [{"$group": {"_id": "$v"}}]))
    assert caught.value.code == 2


@pytest.mark.parametrize("given", [[None, None], [[], []], [[None], None], [{"a": None}, {"a": None}]])
def test_a_polars_column_of_nothing_opens(given):
    assert values(pl.DataFrame({"v": given})) == given


def test_numpys_scalars_are_values_in_documents_and_in_pipelines():
    documents = [{"n": np.int64(1), "x": np.float32(0.5), "at": np.datetime64("2024-01-02T03:04:05.678901")}]
    pipeline = [{"$match": {"n": {"$in": np.arange(3)}}}, {"$limit": np.int32(1)}, {"$set": {"v": "$$v"}}]
    assert list(aggrow.aggregate(documents, pipeline, let={"v": np.True_})) == [
        {"n": 1, "x": 0.5, "at": dt.datetime(2024, 1, 2, 3, 4, 5, 678000), "v": True}
    ]


def test_an_iterable_is_read_only_as_far_as_needed():
    numbers = itertools.count()
    assert list(aggrow.aggregate(({"n": n} for n in numbers), [{"$limit": 3}])) == DOCUMENTS
    assert next(numbers) < 100_000


def test_an_iterable_is_read_on_the_callers_thread():
    """SQLite refuses any other."""
    rows = sqlite3.connect(":memory:").execute(
        "WITH t(n) AS (SELECT 0 UNION SELECT n + 1 FROM t LIMIT 999) SELECT * FROM t"
    )
    assert list(aggrow.aggregate(({"n": n} for (n,) in rows), COUNT)) == [{"n": 999}]


def test_what_an_iterable_raises_is_raised_every_time_and_only_if_it_is_reached():
    def failing():
        yield from DOCUMENTS
        raise KeyError("mine")

    db = aggrow.open({"c": failing()})
    assert list(db.c.find().limit(3)) == DOCUMENTS
    for _ in range(2):
        with pytest.raises(KeyError, match="mine"):
            db.c.count_documents({})


@pytest.mark.parametrize("make", [lambda: iter(DOCUMENTS), lambda: pa.Table.from_pylist(DOCUMENTS).to_reader()])
def test_a_databases_iterator_or_reader_is_never_empty(make, tmp_path):
    for db in [aggrow.open({"c": make()}), aggrow.open(tmp_path, collections={"c": make()})]:
        assert list(db.c.find()) == list(db.c.find()) == DOCUMENTS
        assert list(db.c.aggregate([{"$unionWith": "c"}])) == DOCUMENTS * 2


def test_a_generator_or_a_reader_given_twice_is_not_empty():
    generator = (document for document in DOCUMENTS)
    reader = pa.Table.from_pylist(DOCUMENTS).to_reader()

    def union(other):
        return list(aggrow.aggregate([], [{"$unionWith": "c"}], collections={"c": other}))

    assert union(generator) == union(generator) == union(reader) == DOCUMENTS
    with pytest.raises(aggrow.Error, match="only once"):
        union(reader)


def test_two_results_of_one_iterator_both_have_all_of_it():
    iterator = map(dict, DOCUMENTS)
    results = [aggrow.aggregate(iterator, []) for _ in range(2)]
    assert [list(result) for result in results] == [DOCUMENTS] * 2


def test_text_is_decoded_only_once():
    assert list(aggrow.aggregate(io.StringIO("n,s\n1,é\n"), [], encoding="latin1")) == [{"n": 1, "s": "é"}]


def test_an_open_file_is_read_from_where_it_is_and_may_be_closed_at_once(tmp_path):
    text = "n,s\n1,é\n"
    (tmp_path / "a.csv").write_text(text, "latin-1")
    (tmp_path / "b.csv").write_text(text, "utf-8")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(text.encode()))
    moved = io.StringIO("a preamble\n" + text)
    moved.readline()
    reading, writing = os.pipe()
    os.write(writing, text.encode())
    os.close(writing)
    for file in [
        open(tmp_path / "a.csv", encoding="latin-1"),  # noqa: SIM115
        open(tmp_path / "b.csv", "rb"),  # noqa: SIM115
        gzip.open(tmp_path / "c.csv.gz"),  # noqa: SIM115
        io.BytesIO(bson.encode({"n": 1, "s": "é"})),
        moved,
        os.fdopen(reading),
    ]:
        with file:
            results = [aggrow.aggregate(file, []) for _ in range(2)]
        assert [list(result) for result in results] == [[{"n": 1, "s": "é"}]] * 2

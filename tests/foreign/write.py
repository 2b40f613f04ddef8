"""Writes the files beside it, which tests/suite/foreign.rs reads. It needs duckdb, pandas, polars and pyarrow."""

import datetime as dt
import decimal
import uuid
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent
UUID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")


def write_with_duckdb(name: str, query: str, options: str = "") -> None:
    duckdb.sql(f"copy ({query}) to '{FOLDER / name}' (format parquet{options})")


def write_duckdb() -> None:
    types = f"""
        select 1 as id, interval '2 days 3 seconds' as wait, interval '700 hours' as hours, interval '1 month' as term,
            time '01:02:03.004005' as clock, '{{"a": [1, 2.5]}}'::json as doc, ['7'::json] as docs,
            ['{UUID}'::uuid] as uuids, map {{'{UUID}'::uuid: '{UUID}'::uuid}} as by_uuid, map {{-1: 'a'}} as by_int,
            map {{date '2024-02-29': true}} as by_day, map {{1.50: 1}} as by_decimal, map {{[1]: 1}} as by_list
    """
    write_with_duckdb("duckdb.parquet", types)

    values = [
        "{'z': true, 'a': 1, 'o': {'y': [1, 2], 'x': 'in'}}",
        "{'a': 'text', 'o': 5}",
        "{'a': null, 'b': 2}",
        "[{'a': 1}, null]",
        "7::bigint",
        "null",
        f"""{{'day': date '2024-02-29', 'at': timestamp '1969-12-31 23:59:59.9995', 'clock': time '00:00:01.5',
            'price': 12.50, 'real': 0.5::double, 'id': '{UUID}'::uuid, 'bytes': 'a'::blob}}""",
    ]
    rows = " union all ".join(f"select {number} as id, ({value})::variant as v" for number, value in enumerate(values))
    for name, shredding in [
        ("objects", "struct(a integer, o struct(y integer[]))"),
        ("arrays", "struct(a integer)[]"),
        ("longs", "bigint"),
    ]:
        write_with_duckdb(f"variant-{name}.parquet", f"{rows} order by id", f", shredding {{v: '{shredding}'}}")


def write_polars() -> None:
    frame = pl.DataFrame(
        {
            "wait": [dt.timedelta(seconds=3)],
            "small": pl.Series([-258], dtype=pl.Int128),
            "nested": pl.Series([[{"n": 5}]], dtype=pl.List(pl.Struct({"n": pl.UInt128}))),
            "huge": pl.Series([2**100], dtype=pl.Int128),
            "kind": pl.Series(["b"], dtype=pl.Enum(["a", "b"])),
        }
    )
    frame.write_parquet(FOLDER / "polars.parquet")
    frame.write_ipc(FOLDER / "polars.arrow")
    frame.write_ipc_stream(FOLDER / "polars.arrows")


def write_pandas() -> None:
    periods = {unit: pd.period_range("2024-05-15", periods=1, freq=unit) for unit in ["Y", "Q", "M", "W", "D"]}
    pd.DataFrame(periods).to_parquet(FOLDER / "pandas.parquet")

    indexed = pd.DataFrame({"id": [105, 103, 101], "a": [5, 7, 6]}).set_index("id")
    indexed.to_parquet(FOLDER / "range-index.parquet", row_group_size=2)
    indexed.to_feather(FOLDER / "range-index.feather", chunksize=2)


def write_pyarrow() -> None:
    table = pa.table({"n": [0x01020304], "flag": pa.array([b"mark"]), "other": [1]})
    pq.write_table(table, FOLDER / "checksums.parquet", write_page_checksum=True, write_statistics=False)

    table = pa.table({"flag": [True], "price": [decimal.Decimal("1.5")], "wait": [dt.timedelta(seconds=3)]})
    coded = pa.table([column.dictionary_encode() for column in table.columns], table.column_names)
    pq.write_table(coded, FOLDER / "dictionaries.parquet")

    runs = pa.RunEndEncodedArray.from_arrays([1, 2], pa.array([UUID.bytes, None], pa.uuid()))
    inner = pa.StructArray.from_arrays([runs], ["run"], mask=pa.array([False, True]))
    table = pa.table({"run": runs, "inner": inner})
    with pa.ipc.new_file(FOLDER / "runs.arrow", table.schema) as writer:
        writer.write_table(table)


if __name__ == "__main__":
    write_duckdb()
    write_polars()
    write_pandas()
    write_pyarrow()

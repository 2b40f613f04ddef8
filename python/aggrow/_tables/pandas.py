"""A pandas frame. What NumPy has no type for is in it as PyMongo's objects, and a decimal as Python's."""

from __future__ import annotations

import datetime as dt
import decimal
from collections.abc import Callable
from typing import Any

import bson
import pandas
import pyarrow

from aggrow._encoding import Codec
from aggrow._tables import ANY_VALUE, DECIMAL_TEXT, NAME_KEY, OBJECT_ID
from aggrow._tables.arrow import decoded

_OF_STORED: dict[str, Callable[[Any], Any]] = {OBJECT_ID: bson.ObjectId, DECIMAL_TEXT: decimal.Decimal}


def frame_of(table: pyarrow.Table, codec: Codec) -> pandas.DataFrame:
    # A date inside an object is like one in a column of its own.
    codec = codec if codec.tz_aware else codec.with_options(tz_aware=True, tzinfo=dt.timezone.utc)
    columns = {field.name: _series(column, field, codec) for field, column in zip(table.schema, table, strict=True)}
    return pandas.DataFrame(columns, index=pandas.RangeIndex(table.num_rows), copy=False)


def _stored(chunk: pyarrow.Array) -> list[Any]:
    storage = chunk.storage if isinstance(chunk, pyarrow.ExtensionArray) else chunk
    return list(storage.to_pylist())


def _series(column: pyarrow.ChunkedArray, field: pyarrow.Field, codec: Codec) -> pandas.Series:
    name = getattr(field.type, "extension_name", (field.metadata or {}).get(NAME_KEY, b"").decode())
    if name == ANY_VALUE:
        values = [value for chunk in column.chunks for value in decoded(_stored(chunk), codec)]
    elif convert := _OF_STORED.get(name):
        values = [None if cell is None else convert(cell) for chunk in column.chunks for cell in _stored(chunk)]
    elif name or pyarrow.types.is_nested(field.type):
        values = column.to_pylist()
    else:
        return column.to_pandas(types_mapper=_type_with_gaps if column.null_count else None)
    return pandas.Series(values, dtype=object)


def _type_with_gaps(kind: pyarrow.DataType) -> Any:
    """NumPy's integers and booleans have no null."""
    if pyarrow.types.is_integer(kind):
        sign = "" if pyarrow.types.is_signed_integer(kind) else "U"
        return pandas.api.types.pandas_dtype(f"{sign}Int{kind.bit_width}")
    return pandas.BooleanDtype() if pyarrow.types.is_boolean(kind) else None

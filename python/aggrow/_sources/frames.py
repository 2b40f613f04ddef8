"""pandas and Polars frames. A column of Python's objects is read a value at a time, and only if a query needs it."""

from __future__ import annotations

import datetime as dt
import decimal
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import bson
from bson.codec_options import TypeRegistry

from aggrow import _native
from aggrow._encoding import FAILURES, Codec, fails, from_numpy, refusal, to_bson
from aggrow._errors import BAD_VALUE, Error
from aggrow._libraries import is_a
from aggrow._sources.streams import Table

if TYPE_CHECKING:
    import pandas
    import polars

_MILLISECOND = dt.timedelta(milliseconds=1)


@dataclass
class ObjectColumn:
    name: str
    position: int
    # Takes the start and the end of some rows.
    values: Callable[[int, int], list[Any]]
    codec: Codec

    def encode(self, start: int, end: int) -> bytes:
        values = self.values(start, end)
        try:
            return to_bson({"": values}, self.codec)
        except FAILURES as cause:
            row = next((row for row, value in enumerate(values) if fails(value, self.codec)), 0)
            raise refusal({self.name: values[row]}, f"row {start + row}", self.codec, cause) from cause


def _bson_value(value: Any) -> Any:
    """For what PyMongo refuses: the value that a typed column of the same would have."""
    if isinstance(value, decimal.Decimal):
        return bson.Decimal128(value)
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min
    if isinstance(value, dt.timedelta):
        return bson.Int64(value // _MILLISECOND if value.days >= 0 else -(-value // _MILLISECOND))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if is_a(value, "pandas", "Period"):
        return value.start_time
    return None if is_a(value, "pandas", "NAType") else from_numpy(value)


def _for_frames(codec: Codec) -> Codec:
    has_own_encoders = codec.type_registry != TypeRegistry(fallback_encoder=from_numpy)
    return codec if has_own_encoders else codec.with_options(type_registry=TypeRegistry(fallback_encoder=_bson_value))


def _table(typed: Any, has_columns: bool, rows: int, objects: list[ObjectColumn]) -> Table:
    batches = _native.Table(typed.__arrow_c_stream__()) if has_columns else _native.Table.without_columns(rows)
    return Table(batches, objects)


def of_pandas(frame: pandas.DataFrame, codec: Codec) -> Table:
    import pyarrow

    typed = {}
    objects = []
    seen = set()
    for position, (name, series) in enumerate(_pandas_columns(frame)):
        if name in seen:
            raise Error(f"two columns have the name {name!r}; rename one", BAD_VALUE)
        seen.add(name)
        if (array := _arrow_array(series)) is None:
            objects.append(ObjectColumn(name, position, partial(_pandas_values, series.copy()), _for_frames(codec)))
        else:
            typed[name] = array
    return _table(pyarrow.table(typed), bool(typed), len(frame), objects)


def _pandas_columns(frame: pandas.DataFrame) -> Iterator[tuple[str, pandas.Series]]:
    """An index with a name is data too."""
    for name, series in frame.items():
        yield str(name), series
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            yield str(name), frame.index.get_level_values(level).to_series()


def _arrow_array(series: pandas.Series) -> Any:
    """None if Arrow would have to guess the type of its values, or has none for them."""
    import pandas
    import pyarrow

    if isinstance(series.dtype, pandas.PeriodDtype):
        series = series.dt.start_time
    if isinstance(series.dtype, pandas.CategoricalDtype):
        categories = series.cat.categories
        has_objects = categories.dtype == object or isinstance(categories.dtype, pandas.PeriodDtype)
        if has_objects and categories.inferred_type != "string":
            return None
    if series.dtype == object and not _is_text(series):
        return None
    try:
        return pyarrow.Array.from_pandas(series)
    except (pyarrow.ArrowException, TypeError, ValueError):
        return None


def _is_text(series: pandas.Series) -> bool:
    """pandas 2 holds all text as objects, which Arrow converts faster. PyMongo's Code passes for text too."""
    import pandas

    is_inferred = pandas.api.types.infer_dtype(series) == "string"
    return is_inferred and not any(issubclass(kind, bson.Code) for kind in set(map(type, series.to_numpy())))


def _pandas_values(series: pandas.Series, start: int, end: int) -> list[Any]:
    """pandas marks a gap with NaN, NaT or NA."""
    part = series.iloc[start:end]
    values = part.to_numpy(dtype=object).tolist()
    for row in part.isna().to_numpy().nonzero()[0].tolist():
        if not isinstance(values[row], decimal.Decimal):
            values[row] = None
    return list(values)


def of_polars(frame: polars.DataFrame, codec: Codec) -> Table:
    import polars

    typed = []
    objects = []
    for position, series in enumerate(frame.get_columns()):
        # Polars exports these as addresses, and in a way of its own.
        if str(series.dtype) in ("Object", "Int128", "UInt128"):
            objects.append(ObjectColumn(series.name, position, partial(_polars_values, series), _for_frames(codec)))
        else:
            exportable = _without_null_type(series.dtype)
            typed.append(series if exportable == series.dtype else series.cast(exportable))
    return _table(polars.DataFrame(typed), bool(typed), frame.height, objects)


def _polars_values(series: polars.Series, start: int, end: int) -> list[Any]:
    return series.slice(start, end - start).to_list()


def _without_null_type(dtype: Any) -> Any:
    """Polars exports its null type with a buffer that Arrow does not allow. Nulls of any other type will do."""
    import polars

    if isinstance(dtype, polars.List):
        return polars.List(_without_null_type(dtype.inner))
    if isinstance(dtype, polars.Array):
        return polars.Array(_without_null_type(dtype.inner), dtype.size)
    if isinstance(dtype, polars.Struct):
        return polars.Struct({field.name: _without_null_type(field.dtype) for field in dtype.fields})
    return polars.Boolean if isinstance(dtype, polars.Null) else dtype

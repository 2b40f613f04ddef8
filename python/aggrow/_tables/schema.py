"""The forms in which a caller declares a result's columns."""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Mapping
from typing import Any, Protocol

import bson

from aggrow._libraries import is_a
from aggrow._tables import BINARY, DECIMAL128, NAME_KEY, OBJECT_ID, PARAMETERS_KEY


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class MongoSchema(Protocol):
    def to_arrow(self) -> Any: ...


Schema = ArrowSchema | MongoSchema | Mapping[str, Any]


def capsule_of(schema: Any, is_for_polars: bool = False) -> object:
    if is_a(schema, "pymongoarrow", "Schema"):
        schema = schema.to_arrow()
    if hasattr(schema, "__arrow_c_schema__"):
        return schema.__arrow_c_schema__()
    if not isinstance(schema, Mapping):
        raise TypeError(f"a schema is pyarrow's, Polars' or PyMongoArrow's, or a dict, not {type(schema).__name__}")
    if schema and all(is_a(kind, "polars") for kind in schema.values()):
        import polars

        return polars.Schema(schema).__arrow_c_schema__()
    import pyarrow

    return pyarrow.schema(_field(name, kind, is_for_polars) for name, kind in schema.items()).__arrow_c_schema__()


def _field(name: str, kind: Any, is_for_polars: bool) -> Any:
    import pyarrow

    if isinstance(kind, pyarrow.DataType):
        return pyarrow.field(name, kind)
    if is_a(kind, "polars"):
        import polars

        return pyarrow.schema(polars.Schema({name: kind})).field(0)
    if isinstance(kind, Mapping):
        return pyarrow.field(name, pyarrow.struct(_field(*inner, is_for_polars) for inner in kind.items()))
    if isinstance(kind, list) and len(kind) == 1:
        return pyarrow.field(name, pyarrow.list_(_field("item", kind[0], is_for_polars)))
    plain = {
        bool: pyarrow.bool_(),
        int: pyarrow.int64(),
        bson.Int64: pyarrow.int64(),
        float: pyarrow.float64(),
        str: pyarrow.string(),
        bytes: pyarrow.binary(),
        dt.datetime: pyarrow.timestamp("ms", "UTC"),
        dt.date: pyarrow.date32(),
    }
    extensions = {
        bson.ObjectId: (12, OBJECT_ID, ""),
        bson.Decimal128: (16, DECIMAL128, ""),
        uuid.UUID: (16, BINARY, "subtype=4") if is_for_polars else (16, "arrow.uuid", ""),
    }
    if isinstance(kind, type) and kind in plain:
        return pyarrow.field(name, plain[kind])
    if isinstance(kind, type) and kind in extensions:
        size, extension, parameters = extensions[kind]
        return pyarrow.field(name, pyarrow.binary(size), metadata={NAME_KEY: extension, PARAMETERS_KEY: parameters})
    raise TypeError(f"the schema's column {name!r} cannot be of the type {kind!r}; give a type of pyarrow's")

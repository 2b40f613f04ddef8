"""A pyarrow table in which BSON's types are extension types.

pyarrow gives a column the type that is registered for its name, as PyMongoArrow's are once that is imported. The types
here stand in for those that are not. They are never registered, since PyMongoArrow could then not be imported.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import bson
import pyarrow

from aggrow._encoding import DEFAULT_CODEC, Codec
from aggrow._runner import Exported
from aggrow._tables import ANY_VALUE, DECIMAL128, NAME_KEY, OBJECT_ID, PARAMETERS_KEY

_NULL = b"\x0a"


def decoded(cells: Sequence[bytes | None], codec: Codec) -> list[Any]:
    """Values that are each BSON's type byte and payload. They are decoded at once, as the items of an array."""
    items = b"".join([cell[:1] + b"\0" + cell[1:] if cell else _NULL + b"\0" for cell in cells])
    array = (len(items) + 5).to_bytes(4, "little") + items + b"\0"
    document = (len(array) + 7).to_bytes(4, "little") + b"\x04\0" + array + b"\0"
    values: list[Any] = bson.decode(document, codec)[""]
    return values


class _Scalar(pyarrow.ExtensionScalar):  # type: ignore[misc]
    def as_py(self, **_: object) -> Any:
        return None if self.value is None else self.type.value_of(self.value.as_py())


class _Objects:
    """What pyarrow asks for the values of a column of pandas."""

    def __from_arrow__(self, array: Any) -> Any:
        import pandas

        values = pandas.Series(array.to_pylist(), dtype=object)
        if not pandas.__version__.startswith("2."):
            return values.array

        # pandas 2 takes its own class for a plain array, which pyarrow then gives the wrong shape.
        class Objects(pandas.arrays.NumpyExtensionArray):  # type: ignore[misc]
            _typ = "extension"

        return Objects(values.to_numpy())


class _BsonType(pyarrow.ExtensionType):  # type: ignore[misc]
    NAME: ClassVar[str]

    def __init__(self, storage: pyarrow.DataType) -> None:
        super().__init__(storage, self.NAME)

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pyarrow.DataType, _: bytes) -> _BsonType:
        return cls(storage)

    def __arrow_ext_scalar_class__(self) -> type[_Scalar]:
        return _Scalar

    def __hash__(self) -> int:
        return hash(self.NAME)

    def to_pandas_dtype(self) -> _Objects:
        return _Objects()


class ObjectIdType(_BsonType):
    NAME = OBJECT_ID
    value_of = staticmethod(bson.ObjectId)


class Decimal128Type(_BsonType):
    NAME = DECIMAL128
    value_of = staticmethod(bson.Decimal128.from_bid)


class ValueType(_BsonType):
    NAME = ANY_VALUE

    @staticmethod
    def value_of(cell: bytes) -> Any:
        return decoded([cell], DEFAULT_CODEC)[0]


_TYPES = {own.NAME.encode(): own for own in (ObjectIdType, Decimal128Type, ValueType)}


def _typed(field: pyarrow.Field) -> pyarrow.Field:
    metadata = field.metadata or {}
    if own := _TYPES.get(metadata.get(NAME_KEY, b"")):
        others = {key: value for key, value in metadata.items() if key not in (NAME_KEY, PARAMETERS_KEY)}
        return pyarrow.field(field.name, own(field.type), field.nullable, others or None)
    if pyarrow.types.is_struct(field.type):
        return field.with_type(pyarrow.struct(map(_typed, field.type)))
    if pyarrow.types.is_list(field.type):
        return field.with_type(pyarrow.list_(_typed(field.type.value_field)))
    if pyarrow.types.is_large_list(field.type):
        return field.with_type(pyarrow.large_list(_typed(field.type.value_field)))
    return field


def table_of(stream: object) -> pyarrow.Table:
    table = pyarrow.RecordBatchReader.from_stream(Exported(stream)).read_all()
    schema = pyarrow.schema(map(_typed, table.schema), table.schema.metadata)
    return pyarrow.Table.from_arrays(list(map(_viewed, table.columns, schema.types)), schema=schema)


def _viewed(column: pyarrow.ChunkedArray, kind: pyarrow.DataType) -> pyarrow.ChunkedArray:
    return column if column.type == kind else pyarrow.chunked_array([chunk.view(kind) for chunk in column.chunks], kind)

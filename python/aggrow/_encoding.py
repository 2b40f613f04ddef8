"""Python's values as BSON, with errors that say which value has no such form."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import bson
from bson.binary import UuidRepresentation
from bson.codec_options import CodecOptions, DatetimeConversion, TypeRegistry
from bson.errors import BSONError

from aggrow._errors import BAD_VALUE, Error

Codec = CodecOptions[Any]

FAILURES = (BSONError, ArithmeticError, RecursionError, TypeError, ValueError)
_DEEPEST_PATH = 100


def from_numpy(value: Any) -> Any:
    """Python's own value for a scalar or an array of NumPy's. Any other value stays as it is."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.generic | numpy.ndarray):
        return value
    if value.dtype.kind not in "mM":
        return value.tolist()
    if value.ndim > 0:
        return list(value)
    if numpy.isnat(value):
        return None
    millis = value.astype(f"{value.dtype.kind}8[ms]").astype("int64").item()
    return bson.DatetimeMS(millis) if value.dtype.kind == "M" else bson.Int64(millis)


_WITH_NUMPY = TypeRegistry(fallback_encoder=from_numpy)

# As PyMongo's default, but a UUID is a uuid.UUID, and a date that datetime cannot hold is a DatetimeMS.
DEFAULT_CODEC: Codec = CodecOptions(
    uuid_representation=UuidRepresentation.STANDARD,
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
    type_registry=_WITH_NUMPY,
)


def codec_of(options: Mapping[str, Any]) -> Codec:
    """The caller's rules. They take NumPy's values too, unless they have encoders of their own."""
    codec: Codec = options.get("codec_options") or DEFAULT_CODEC
    return codec.with_options(type_registry=_WITH_NUMPY) if codec.type_registry == TypeRegistry() else codec


def to_bson(document: Any, codec: Codec) -> bytes:
    try:
        return bson.encode(document, False, codec)
    except ValueError:
        # pandas' NaT passes for a datetime, so no encoder is asked about it.
        return bson.encode(_without_nat(document), False, codec)


def _without_nat(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nat(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nat(item) for item in value]
    return None if type(value).__name__ == "NaTType" else value


def encode(document: Any, what: str, codec: Codec) -> bytes:
    try:
        return to_bson(document, codec)
    except FAILURES as cause:
        raise refusal(document, what, codec, cause) from cause


def encode_at(document: Any, index: int, codec: Codec) -> bytes:
    try:
        return to_bson(document, codec)
    except FAILURES as cause:
        raise refusal(document, f"the document at index {index}", codec, cause) from cause


def encode_all(documents: Iterable[Any], codec: Codec) -> bytes:
    return b"".join([encode_at(document, index, codec) for index, document in enumerate(documents)])


def fails(value: Any, codec: Codec) -> bool:
    try:
        to_bson({"": value}, codec)
    except FAILURES:
        return True
    return False


def refusal(value: Any, what: str, codec: Codec, cause: Exception) -> Error:
    """The error for a document that could not be encoded."""
    if not isinstance(value, Mapping):
        return Error(f"{what} is of type {type(value).__name__}, not a dict", BAD_VALUE)
    path: list[str] = []
    while isinstance(value, Mapping | list | tuple) and len(path) < _DEEPEST_PATH:
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        culprit = next(((name, child) for name, child in children if fails(child, codec)), None)
        if culprit is None:
            break
        path.append(str(culprit[0]))
        value = culprit[1]
    place = f"{what}, field {'.'.join(path)!r}" if path else what
    return Error(f"{place}: BSON cannot hold this {type(value).__name__}: {cause!s:.200}", BAD_VALUE)

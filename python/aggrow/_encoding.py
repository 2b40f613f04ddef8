"""Python's values as BSON, with errors that say which value has no such form."""

from collections.abc import Iterable, Mapping
from typing import Any

import bson
from bson.binary import UuidRepresentation
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError

from aggrow._errors import BAD_VALUE, Error

Codec = CodecOptions[Any]

# As PyMongo's default, but a UUID is a uuid.UUID, and a date that datetime cannot hold is a DatetimeMS.
DEFAULT_CODEC: Codec = CodecOptions(
    uuid_representation=UuidRepresentation.STANDARD, datetime_conversion=DatetimeConversion.DATETIME_AUTO
)

_FAILURES = (BSONError, OverflowError, RecursionError, TypeError, ValueError)
_DEEPEST_PATH = 100


def encode(document: Any, what: str, codec: Codec) -> bytes:
    try:
        return bson.encode(document, codec_options=codec)
    except _FAILURES as cause:
        raise _refusal(document, what, codec, cause) from cause


def encode_all(documents: Iterable[Any], codec: Codec) -> bytes:
    encoded: list[bytes] = []
    for document in documents:
        try:
            encoded.append(bson.encode(document, False, codec))
        except _FAILURES as cause:
            raise _refusal(document, f"the document at index {len(encoded)}", codec, cause) from cause
    return b"".join(encoded)


def _fails(value: Any, codec: Codec) -> bool:
    try:
        bson.encode({"": value}, codec_options=codec)
    except _FAILURES:
        return True
    return False


def _refusal(value: Any, what: str, codec: Codec, cause: Exception) -> Error:
    if not isinstance(value, Mapping):
        return Error(f"{what} is of type {type(value).__name__}, not a dict", BAD_VALUE)
    path: list[str] = []
    while isinstance(value, Mapping | list | tuple) and len(path) < _DEEPEST_PATH:
        children = value.items() if isinstance(value, Mapping) else enumerate(value)
        culprit = next(((name, child) for name, child in children if _fails(child, codec)), None)
        if culprit is None:
            break
        path.append(str(culprit[0]))
        value = culprit[1]
    place = f"{what}, field {'.'.join(path)!r}" if path else what
    return Error(f"{place}: BSON cannot hold this {type(value).__name__}: {cause!s:.200}", BAD_VALUE)

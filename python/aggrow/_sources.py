"""Tells what kind of thing a source is, and adds it to a catalog."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from aggrow import _native
from aggrow._encoding import Codec, encode_all
from aggrow._errors import FILE_STREAM_FAILED, Error
from aggrow._result import Result


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Lazy(Protocol):
    def collect(self) -> Any: ...


Path = str | os.PathLike[str]
Source = Path | Iterable[Path] | Iterable[Mapping[str, Any]] | ArrowStream | Lazy

# Their objects give all their rows each time. A DuckDB relation is among them because its stream ends, without an
# error, at the next query on its connection.
_TABLE_MAKERS = {"pandas", "polars", "duckdb", "_duckdb"}


def _is_table(source: object) -> bool:
    bases = [(base.__module__.partition(".")[0], base.__name__) for base in type(source).__mro__]
    return any(
        maker in _TABLE_MAKERS or (maker == "pyarrow" and name in ("Table", "RecordBatch")) for maker, name in bases
    )


def add(catalog: _native.Catalog, name: str | None, source: Any, codec: Codec) -> bool:
    """Without a name it is the collection that the pipeline starts from. Tells whether it can be read only once."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, list | tuple) and source and all(isinstance(path, str | os.PathLike) for path in source):
        for path in source:
            catalog.add_path(name, os.path.expanduser(path))
        return any(path == "-" or (os.path.exists(path) and not _is_stored(path)) for path in source)
    if isinstance(source, Result):
        catalog.set_bson(name, source._bson())
        return False
    if _is_table(source) and hasattr(type(source), "collect"):
        source = source.collect()
    elif hasattr(type(source), "scanner") and type(source).__module__.startswith("pyarrow"):
        source = source.scanner().to_reader()
    if hasattr(type(source), "__arrow_c_stream__"):
        try:
            capsule = source.__arrow_c_stream__()
        except Exception as cause:
            raise Error(f"the {type(source).__name__} gives no Arrow stream: {cause}", FILE_STREAM_FAILED) from cause
        catalog.set_stream(name, capsule, _is_table(source))
        return not _is_table(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        kind = type(source).__name__
        raise TypeError(f"a source is a path, a list of dicts, or a table that exports an Arrow stream, not {kind}")
    catalog.set_bson(name, encode_all(source, codec))
    return False


def _is_stored(path: Path) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)

"""Tells what kind of thing a source is, and adds it to a catalog."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from aggrow import _native
from aggrow._encoding import Codec, encode_all
from aggrow._errors import FILE_STREAM_FAILED, Error
from aggrow._paths import Path, absolute_input
from aggrow._result import Result


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Lazy(Protocol):
    def collect(self) -> Any: ...


class Dataset(Protocol):
    def materialize(self) -> Any: ...


Source = Path | Iterable[Path] | Iterable[Mapping[str, Any]] | ArrowStream | Lazy | Dataset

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
    if isinstance(source, Result):
        catalog.set_bson(name, source._bson())
        return False
    if is_dataset(source):
        raise TypeError('a Ray Dataset can be only the source of a pipeline with engine="ray"')
    try:
        source = _as_stream(source)
        capsule = source.__arrow_c_stream__() if hasattr(type(source), "__arrow_c_stream__") else None
    except Exception as cause:
        raise Error(f"the {type(source).__name__} gives no Arrow stream: {cause}", FILE_STREAM_FAILED) from cause
    if capsule is not None:
        catalog.set_stream(name, capsule, _is_table(source))
        return not _is_table(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable | os.PathLike):
        kind = type(source).__name__
        raise TypeError(f"a source is a path, a list of dicts, or a table that exports an Arrow stream, not {kind}")
    items = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        catalog.set_bson(name, encode_all(items, codec))
        return False
    paths = [absolute_input(path) for path in items]
    for path in paths:
        catalog.add_path(name, path)
    return any(path == "-" or (os.path.exists(path) and not _is_stored(path)) for path in paths)


def is_dataset(source: object) -> bool:
    return any(base.__module__.startswith("ray.data") and base.__name__ == "Dataset" for base in type(source).__mro__)


def _as_stream(source: Any) -> Any:
    if any(base.__module__.startswith("pandas") and base.__name__ == "DataFrame" for base in type(source).__mro__):
        import pyarrow

        # An index with a name is data. Left to itself, pandas would drop one that is a range.
        return pyarrow.Table.from_pandas(source, preserve_index=any(name is not None for name in source.index.names))
    if _is_table(source) and hasattr(type(source), "collect"):
        return source.collect()
    if hasattr(type(source), "scanner") and type(source).__module__.startswith("pyarrow"):
        return source.scanner().to_reader()
    return source


def _is_stored(path: str) -> bool:
    return os.path.isfile(path) or os.path.isdir(path)

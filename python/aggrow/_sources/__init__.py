"""Tells what kind of thing a source is, and makes it ready for a catalog."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from types import GeneratorType
from typing import IO, Any, Protocol

from pymongo.collection import Collection

from aggrow._encoding import codec_of, encode_all
from aggrow._errors import FILE_STREAM_FAILED, Error
from aggrow._libraries import is_a
from aggrow._paths import Path
from aggrow._result import Result
from aggrow._sources import files, frames, live, streams
from aggrow._sources.feed import Feed, Recording
from aggrow._sources.ready import Encoded, Ready


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Lazy(Protocol):
    def collect(self) -> Any: ...


class Dataset(Protocol):
    def materialize(self) -> Any: ...


Source = Path | Iterable[Path] | IO[Any] | Iterable[Mapping[str, Any]] | ArrowStream | Lazy | Dataset | Collection[Any]

# What has been taken from each source that cannot start again. Given a second time, it would look empty.
_taken: weakref.WeakKeyDictionary[Any, Ready | Recording] = weakref.WeakKeyDictionary()
# The same for an iterator that allows no weak reference, by its id, for as long as some result holds it.
_fed: weakref.WeakValueDictionary[int, Feed] = weakref.WeakValueDictionary()


def is_dataset(source: object) -> bool:
    return is_a(source, "ray", "Dataset")


def ready(source: Any, options: Mapping[str, Any], *, is_kept: bool = False) -> Ready:
    """With `is_kept`, any number of queries will read it."""
    if isinstance(source, Ready):
        return source
    if isinstance(source, Result):
        return Encoded(source._bson())
    if isinstance(source, Collection):
        return live.Live(source)
    if is_dataset(source):
        raise TypeError('a Ray Dataset can be only the source of a pipeline with engine="ray"')
    if isinstance(source, str | os.PathLike):
        return files.Paths([source])
    if not _is_used_up(source):
        return _first_use(source, options, is_kept)
    taken = _taken.get(source)
    if taken is None:
        taken = _first_use(source, options, is_kept)
        # A feed holds its generator, which would then never be freed.
        _taken[source] = taken.recording if isinstance(taken, Feed) else taken
    return Feed(source, taken) if isinstance(taken, Recording) else taken


def _is_file(source: object) -> bool:
    return isinstance(source, Iterable) and hasattr(source, "read") and hasattr(source, "seekable")


def _is_used_up(source: Any) -> bool:
    """Whether reading it leaves nothing for a second time."""
    if isinstance(source, GeneratorType) or is_a(source, "pyarrow", "RecordBatchReader"):
        return True
    return _is_file(source) and not source.seekable()


def _first_use(source: Any, options: Mapping[str, Any], is_kept: bool) -> Ready:
    try:
        table = _as_table(source, options, is_kept)
    except Error:
        raise
    except Exception as cause:
        raise Error(f"the {type(source).__name__} gives no Arrow stream: {cause}", FILE_STREAM_FAILED) from cause
    if table:
        return table
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        kind = type(source).__name__
        raise TypeError(f"a source is a path, a list of dicts, or a table that exports an Arrow stream, not {kind}")
    if _is_file(source):
        return files.opened(source, options)
    items = iter(source)
    if known := _fed.get(id(items)):
        return known
    first = list(islice(items, 1))
    if not isinstance(source, Sequence) and first and not isinstance(first[0], str | os.PathLike):
        feed = _fed[id(items)] = Feed(items, Recording(first[0], codec_of(options), options.get("temp_dir")))
        return feed
    every = list(chain(first, items))
    if every and all(isinstance(item, str | os.PathLike) for item in every):
        return files.Paths(every)
    return Encoded(encode_all(every, codec_of(options)))


def _as_table(source: Any, options: Mapping[str, Any], is_kept: bool) -> Ready | None:
    if is_a(source, "polars", "LazyFrame"):
        source = source.collect()
    if is_a(source, "pandas", "DataFrame"):
        return frames.of_pandas(source, codec_of(options))
    if is_a(source, "polars", "DataFrame"):
        return frames.of_polars(source, codec_of(options))
    if is_a(source, "pyarrow", "Dataset"):
        return streams.Scanned(source)
    if not hasattr(type(source), "__arrow_c_stream__"):
        return None
    # A DuckDB relation's stream ends, without an error, at the next query on its connection.
    is_whole = is_a(source, "pyarrow", "Table", "RecordBatch") or is_a(source, "duckdb") or is_a(source, "_duckdb")
    is_series = is_a(source, "pandas") or is_a(source, "polars")
    return streams.Table.of(source) if is_kept or is_whole or is_series else streams.Stream(source)

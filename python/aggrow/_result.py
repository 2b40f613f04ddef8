"""The result of a pipeline, in each of its forms."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

import bson

from aggrow import _display, _native
from aggrow._encoding import DEFAULT_CODEC, Codec
from aggrow._errors import BAD_VALUE, CURSOR_NOT_FOUND, FILE_STREAM_FAILED, DataWarning, Error
from aggrow._folder import new_folder
from aggrow._paths import Path, absolute, is_url
from aggrow._runner import Runner, put_blocks
from aggrow._tables.schema import Schema, capsule_of

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    import ray.data
    from typing_extensions import Self

    from aggrow._sources.ready import Ready

_SHOWN = 20


def _query_of(documents: bytes) -> _native.Query:
    return _native.Query("[]", _native.Catalog.of_results(documents), defaultdict(lambda: None))


@dataclass
class Prepared:
    """A pipeline that is ready to run."""

    runner: Runner
    catalog: _native.Catalog
    sources: Sequence[Ready]
    codec: Codec
    schema: Schema | None

    @contextlib.contextmanager
    def running(self) -> Iterator[_native.Query]:
        """What a source has raised is raised as it was."""
        try:
            with self.runner.running() as query:
                yield query
        except Error as error:
            for failure in filter(None, (source.failure() for source in self.sources)):
                if error.code in (FILE_STREAM_FAILED, getattr(failure, "code", None)):
                    raise failure from failure.__cause__
            raise

    def can_rerun(self) -> bool:
        return all(source.can_rerun for source in self.sources)


class Result:
    """The documents that a pipeline gives. Each way of taking them runs it, and streams what it can.

    A source that can be read only once, such as a RecordBatchReader, allows one loop or one `write`. Any other use
    keeps the documents in memory, after which all are allowed.
    """

    __module__ = "aggrow"

    def __init__(self, prepare: Callable[[], Prepared], *, is_cursor: bool) -> None:
        self._prepare = prepare
        self._warned: set[str] = set()
        self._is_cursor = is_cursor
        self._reset()

    def _reset(self) -> None:
        self._made: Prepared | None = None
        # What gives the documents in its place, once they are in memory.
        self._kept: Prepared | None = None
        self._cursor: Generator[dict[str, Any], None, None] | None = None
        self._process = 0
        self._failure: BaseException | None = None

    @property
    def _planned(self) -> Prepared:
        self._made = self._made or self._prepare()
        return self._made

    @property
    def _current(self) -> Prepared:
        return self._kept or self._planned

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A loop starts anew; but as with a cursor, it goes on after `next`, and in a result of `aggrow.open`."""
        return self if self._is_cursor else self._documents()

    def __next__(self) -> dict[str, Any]:
        if self._failure:
            raise self._failure
        if self._cursor is None:
            self._cursor = self._start()
        if self._process != os.getpid():
            raise Error("the cursor was started before this process was forked; run it again", CURSOR_NOT_FOUND)
        try:
            return next(self._cursor)
        except StopIteration:
            raise
        except BaseException as failure:
            # The generator has ended, which must not pass for the end of the documents.
            self._failure = failure
            raise

    next = __next__

    def _start(self) -> Generator[dict[str, Any], None, None]:
        self._is_cursor = True
        self._process = os.getpid()
        return self._documents()

    def to_list(self, length: int | None = None) -> list[dict[str, Any]]:
        """All the documents; or, as from a cursor, that many of the next."""
        if length is not None:
            self._is_cursor = True
        elif not self._is_cursor:
            self._keep_if_needed()
        return list(islice(self, length))

    @property
    def alive(self) -> bool:
        """Whether `next` may give another document."""
        return self._cursor is None or inspect.getgeneratorstate(self._cursor) != inspect.GEN_CLOSED

    def close(self) -> None:
        """Stops the run that `next` began."""
        if self._cursor:
            self._cursor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """With the option `schema`, its first batch does not wait for the last document."""
        schema = self._planned.schema
        if schema is None or not self._current.runner.is_local:
            return self._frame(None, None)
        return self._current.runner.query.stream(capsule_of(schema))

    def to_arrow(self, schema: Schema | None = None) -> pyarrow.Table:
        """A field with mixed types becomes a column for each, such as `price` and `price$string`, with a warning."""
        from aggrow._tables.arrow import table_of

        return table_of(self._frame("arrow", schema))

    def to_polars(self, schema: Schema | None = None) -> polars.DataFrame:
        from aggrow._tables.polars import frame_of

        return frame_of(self._frame("polars", schema))

    def to_pandas(self, schema: Schema | None = None) -> pandas.DataFrame:
        """Objects, arrays and ObjectIds are in it as PyMongo gives them."""
        from aggrow._tables.arrow import table_of
        from aggrow._tables.pandas import frame_of

        return frame_of(table_of(self._frame("pandas", schema)), self._planned.codec)

    def to_ray(self) -> ray.data.Dataset:
        """A Ray Dataset with the columns of its stream. A large result of `engine="ray"` stays on the cluster."""
        import ray.data

        self._keep_if_needed()
        blocks = self._current.runner.blocks() if self._planned.schema is None else put_blocks(self._frame(None, None))
        self._warn()
        return ray.data.from_arrow_refs(blocks)

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Writes a file, which is replaced only once all went well. Its ending tells the format, as for the command.

        It refuses an input, a read-only file, and an ending that names another kind of file than `format`.
        """
        path = os.path.expanduser(path)
        self._check_has_documents()
        if self._planned.catalog.is_input(path):
            raise Error(f"{path!r} is an input, and will not be overwritten", BAD_VALUE)
        with self._current.running() as query:
            query.save(path, format)
        self._warn()

    def write_parts(self, folder: Path, format: str = "parquet") -> list[str]:
        """Writes a new folder of files with the same columns, and gives their paths, in the order of the documents.

        With `engine="ray"`, the workers write a large result themselves.
        """
        self._check_has_documents()
        if "://" in os.fspath(folder) and not is_url(os.fspath(folder)):
            # It is not shown, since it may have a password.
            raise Error("a folder is a path of this machine, or starts with s3://", BAD_VALUE)
        path = absolute(folder).rstrip("/")
        with new_folder(path, format) as draft:
            self._current.runner.write_parts(draft)
        self._warn()
        return [f"{path}/{name}" for name in draft.names]

    def explain(self, analyze: bool = False) -> str:
        """The plan, for people to read. With `analyze` it is run, to show each operator's rows and time."""
        return self._planned.runner.explain(analyze)

    def __repr__(self) -> str:
        documents, note = self._head()
        return _query_of(documents).table() + f"({note})"

    def _repr_html_(self) -> str:
        documents, note = self._head()
        return _display.table(bson.decode_all(documents, DEFAULT_CODEC), note)

    def _check_has_documents(self) -> None:
        if self._planned.runner.query.stores():
            raise Error("a pipeline that ends in $out or $merge has written its file, and has no documents", BAD_VALUE)

    def _head(self) -> tuple[bytes, str]:
        self._keep_if_needed()
        documents = list(islice((one for chunk in self._chunks() for one in _split(chunk)), _SHOWN + 1))
        count = "1 document" if len(documents) == 1 else f"{len(documents)} documents"
        return b"".join(documents[:_SHOWN]), count if len(documents) <= _SHOWN else f"the first {_SHOWN} documents"

    def _frame(self, library: Literal["arrow", "pandas", "polars"] | None, schema: Schema | None) -> object:
        """An Arrow stream of a query that has ended."""
        schema = self._planned.schema if schema is None else schema
        declared = None if schema is None else capsule_of(schema, library == "polars")
        self._keep_if_needed()
        with self._current.running() as query:
            stream = query.frame(library or "arrow", declared) if library or declared else query.stream()
        self._warn()
        return stream

    def _chunks(self) -> Iterator[bytes]:
        with self._current.running() as query:
            for chunk in query.chunks():
                self._warn()
                yield chunk
        self._warn()

    def _documents(self) -> Generator[dict[str, Any], None, None]:
        for chunk in self._chunks():
            yield from bson.decode_all(chunk, self._planned.codec)

    def _bson(self) -> bytes:
        self._keep_if_needed()
        return b"".join(self._chunks())

    def _distinct(self, key: str) -> list[Any]:
        with self._current.running() as query:
            values: list[Any] = bson.decode(query.distinct(key), self._planned.codec)["values"]
        self._warn()
        return values

    def _keep(self) -> None:
        runner = Runner(_query_of(b"".join(self._chunks())))
        self._kept = replace(self._planned, runner=runner, sources=[])

    def _keep_if_needed(self) -> None:
        if not self._current.can_rerun():
            self._keep()

    def _warn(self) -> None:
        for text in self._current.runner.warnings():
            if text not in self._warned:
                self._warned.add(text)
                warnings.warn(text, DataWarning, stacklevel=_levels_to_caller())


def _split(chunk: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(chunk):
        end = start + int.from_bytes(chunk[start : start + 4], "little")
        yield chunk[start:end]
        start = end


def _levels_to_caller() -> int:
    frame = sys._getframe(1)
    levels = 1
    while frame.f_back and frame.f_globals.get("__package__") == "aggrow":
        frame = frame.f_back
        levels = levels + 1
    return levels

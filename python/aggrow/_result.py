"""The result of a pipeline, in each of its forms."""

from __future__ import annotations

import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import bson

from aggrow import _display, _native
from aggrow._encoding import DEFAULT_CODEC, Codec
from aggrow._errors import BAD_VALUE, DataWarning, Error
from aggrow._folder import new_folder
from aggrow._paths import Path, absolute, is_url
from aggrow._runner import Exported, Runner

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    import ray.data

_SHOWN = 20


def _query_of(documents: bytes) -> _native.Query:
    return _native.Query("[]", _native.Catalog.of_results(documents), defaultdict(lambda: None))


class Result:
    """The documents that a pipeline gives. Each way of taking them runs it, and streams what it can.

    A source that can be read only once, such as a RecordBatchReader, allows one loop or one `write`. Any other use
    keeps the documents in memory, after which all are allowed.
    """

    __module__ = "aggrow"

    def __init__(
        self, runner: Runner, catalog: _native.Catalog, codec: Codec, *, can_rerun: bool, is_cursor: bool
    ) -> None:
        self._runner = self._planned = runner
        self._catalog = catalog
        self._codec = codec
        self._can_rerun = can_rerun
        self._warned: set[str] = set()
        self._is_cursor = is_cursor
        self._cursor: Generator[dict[str, Any], None, None] | None = None
        self._failure: BaseException | None = None
        if runner.query.stores():
            self._keep()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A loop starts anew; but as with a cursor, it goes on after `next`, and in a result of `aggrow.open`."""
        return self if self._is_cursor else self._documents()

    def __next__(self) -> dict[str, Any]:
        if self._failure:
            raise self._failure
        self._is_cursor = True
        self._cursor = self._cursor or self._documents()
        try:
            return next(self._cursor)
        except StopIteration:
            raise
        except BaseException as failure:
            # The generator has ended, which must not pass for the end of the documents.
            self._failure = failure
            raise

    next = __next__

    def to_list(self, length: int | None = None) -> list[dict[str, Any]]:
        """All the documents; or, as from a cursor, that many of the next."""
        if length is not None:
            self._is_cursor = True
        elif not self._is_cursor:
            self._keep_if_needed()
        return list(islice(self, length))

    def close(self) -> None:
        """Stops the run that `next` began."""
        if self._cursor:
            self._cursor.close()

    def __enter__(self) -> Result:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A field with mixed types becomes a column for each, such as `price` and `price$string`, with a warning."""
        self._keep_if_needed()
        with self._runner.running() as query:
            capsule = query.stream()
        self._warn()
        return capsule

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self).read_all()

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(Exported(self.__arrow_c_stream__()))

    def to_pandas(self) -> pandas.DataFrame:
        """Integers among nulls stay exact, as objects."""
        frame: pandas.DataFrame = self.to_arrow().to_pandas(integer_object_nulls=True)
        return frame

    def to_ray(self) -> ray.data.Dataset:
        """A Ray Dataset with the columns of `to_arrow`. A large result of `engine="ray"` stays on the cluster."""
        import ray.data

        self._keep_if_needed()
        blocks = self._runner.blocks()
        self._warn()
        return ray.data.from_arrow_refs(blocks)

    def write(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Writes a file, which is replaced only once all went well. Its ending tells the format, as for the command.

        It refuses an input, a read-only file, and an ending that names another kind of file than `format`.
        """
        path = os.path.expanduser(path)
        self._check_has_documents()
        if self._catalog.is_input(path):
            raise Error(f"{path!r} is an input, and will not be overwritten", BAD_VALUE)
        with self._runner.running() as query:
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
            self._runner.write_parts(draft)
        self._warn()
        return [f"{path}/{name}" for name in draft.names]

    def explain(self, analyze: bool = False) -> str:
        """The plan, for people to read. With `analyze` it is run, to show each operator's rows and time."""
        return self._planned.explain(analyze)

    def __repr__(self) -> str:
        documents, note = self._head()
        return _query_of(documents).table() + f"({note})"

    def _repr_html_(self) -> str:
        documents, note = self._head()
        return _display.table(bson.decode_all(documents, DEFAULT_CODEC), note)

    def _check_has_documents(self) -> None:
        if self._planned.query.stores():
            raise Error("a pipeline that ends in $out or $merge has written its file, and has no documents", BAD_VALUE)

    def _head(self) -> tuple[bytes, str]:
        self._keep_if_needed()
        documents = list(islice((one for chunk in self._chunks() for one in _split(chunk)), _SHOWN + 1))
        count = "1 document" if len(documents) == 1 else f"{len(documents)} documents"
        return b"".join(documents[:_SHOWN]), count if len(documents) <= _SHOWN else f"the first {_SHOWN} documents"

    def _chunks(self) -> Iterator[bytes]:
        with self._runner.running() as query:
            for chunk in query.chunks():
                self._warn()
                yield chunk
        self._warn()

    def _documents(self) -> Generator[dict[str, Any], None, None]:
        for chunk in self._chunks():
            yield from bson.decode_all(chunk, self._codec)

    def _bson(self) -> bytes:
        self._keep_if_needed()
        return b"".join(self._chunks())

    def _keep(self) -> None:
        self._runner = Runner(_query_of(b"".join(self._chunks())))
        self._can_rerun = True

    def _keep_if_needed(self) -> None:
        if not self._can_rerun:
            self._keep()

    def _warn(self) -> None:
        for text in self._runner.warnings():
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

"""Sources that export Arrow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aggrow import _native
from aggrow._sources.ready import Ready


class Table(Ready):
    """Record batches in memory, perhaps with columns of Python's objects among theirs."""

    def __init__(self, batches: _native.Table, objects: Sequence[_native._ObjectColumn] = ()) -> None:
        self._batches = batches
        self._objects = objects

    @staticmethod
    def of(table: Any) -> Table:
        return Table(_native.Table(table.__arrow_c_stream__()))

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        catalog.set_table(name, self._batches, self._objects)


class Stream(Ready):
    can_rerun = False

    def __init__(self, stream: Any) -> None:
        self._stream = _native.Stream(stream.__arrow_c_stream__())

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        catalog.set_stream(name, self._stream)


class Scanned(Ready):
    """A pyarrow dataset, which gives each query a stream of its own."""

    can_rerun = False

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        Stream(self._dataset.scanner().to_reader()).add_to(catalog, name)

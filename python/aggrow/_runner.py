"""Runs a prepared query in this process."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from aggrow import _native
from aggrow._folder import Folder

_BLOCK_BYTES = 64 << 20


class Runner:
    is_local = True

    def __init__(self, query: _native.Query) -> None:
        self.query = query

    def running(self) -> AbstractContextManager[_native.Query]:
        """A query that gives the documents once."""
        return nullcontext(self.query)

    def warnings(self) -> list[str]:
        return self.query.warnings()

    def explain(self, analyze: bool) -> str:
        return self.query.explain_logical() + self.query.analyze() if analyze else self.query.explain()

    def write_parts(self, folder: Folder) -> None:
        self.query.save(folder.part(0), folder.format)

    def blocks(self) -> list[Any]:
        """The result as tables in Ray's object store."""
        return put_blocks(self.query.stream())


class Exported:
    """A stream that has been made, so that a library cannot wrap the errors of making it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._capsule


def put_blocks(stream: object) -> list[Any]:
    import pyarrow
    import ray

    reader = pyarrow.RecordBatchReader.from_stream(Exported(stream))
    blocks = []
    held = []
    size = 0
    for batch in reader:
        held.append(batch)
        size += batch.nbytes
        if size >= _BLOCK_BYTES:
            blocks.append(ray.put(pyarrow.Table.from_batches(held)))
            held = []
            size = 0
    return blocks + ([ray.put(pyarrow.Table.from_batches(held, reader.schema))] if held or not blocks else [])

"""What runs on Ray's workers.

A fault in the pipeline or its data is returned, not raised: a retry would not mend it, and Ray would log it once for
each of the task's results.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow
import ray

from aggrow import _native
from aggrow._errors import INTERNAL, Error
from aggrow._ray.cancelling import Ticket
from aggrow._runner import Exported


def table_of(block: object) -> pyarrow.Table:
    return pyarrow.RecordBatchReader.from_stream(block).read_all()


def checked(result: Any) -> Any:
    if isinstance(result, Error):
        raise result
    return result


def present(blocks: Any) -> list[pyarrow.Table]:
    """An empty block travels as None."""
    return [checked(block) for block in blocks if block is not None]


def filled(blocks: Any) -> list[pyarrow.Table]:
    """Blocks that their tasks have reported to hold something."""
    if any(block is None for block in blocks):
        raise Error("a task has given something else when it was run again; did its input change?", INTERNAL)
    return present(blocks)


def _guarded(work: Callable[[], tuple[Any, ...]], results: int) -> tuple[Any, ...]:
    try:
        return work()
    except Error as error:
        return (Error(str(error), error.code),) * results


def _run(
    ticket: Ticket, description: bytes, spec: bytes, partitions: int, broadcasts: int, is_dataset: bool, *inputs: Any
) -> Any:
    """Gives its report, and then its blocks. The first inputs are the broadcasts."""

    def work() -> tuple[Any, ...]:
        check = ticket.start()
        shared = [[table] for table in inputs[:broadcasts]]
        own = [_as_table(block) for block in inputs[broadcasts:]] if is_dataset else filled(inputs[broadcasts:])
        report, sent = _native.work(description, spec, shared, own, is_dataset, check)
        return report, *(table_of(block) if block else None for block in sent)

    return _guarded(work, 1 + partitions)


def _as_table(block: Any) -> pyarrow.Table:
    if isinstance(block, pyarrow.Table):
        return block
    from ray.data.block import BlockAccessor

    return BlockAccessor.for_block(block).to_arrow()


def _profile(ticket: Ticket, description: bytes, block: Any) -> Any:
    def work() -> tuple[Any, ...]:
        return _native.query_of_block(description, present([block]), None, ticket.start()).profile(), None

    return _guarded(work, 2)


def _convert(
    ticket: Ticket, description: bytes, block: Any, profile: bytes | None, path: str | None, format: str | None
) -> Any:
    """Gives its warnings, and its table if there is no file to write."""

    def work() -> tuple[Any, ...]:
        query = _native.query_of_block(description, present([block]), profile, ticket.start())
        table = None
        if path is None:
            table = table_of(Exported(query.stream()))
        else:
            query.save(path, format)
        return query.warnings(), table

    return _guarded(work, 2)


run, profile, convert = (ray.remote(task) for task in (_run, _profile, _convert))

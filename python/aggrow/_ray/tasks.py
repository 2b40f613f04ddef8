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


def table_of(part: object) -> pyarrow.Table:
    return pyarrow.RecordBatchReader.from_stream(part).read_all()


def checked(result: Any) -> Any:
    if isinstance(result, Error):
        raise result
    return result


def present(parts: Any) -> list[pyarrow.Table]:
    """An empty part travels as None."""
    return [checked(part) for part in parts if part is not None]


def filled(parts: Any) -> list[pyarrow.Table]:
    """Parts that their tasks have reported to hold something."""
    if any(part is None for part in parts):
        raise Error("a task has given something else when it was run again; did its input change?", INTERNAL)
    return present(parts)


def _guarded(work: Callable[[], tuple[Any, ...]], results: int) -> tuple[Any, ...]:
    try:
        return work()
    except Error as error:
        return (Error(str(error), error.code),) * results


def _run(
    ticket: Ticket, description: bytes, order: bytes, parts: int, broadcasts: int, are_blocks: bool, *inputs: Any
) -> Any:
    """Gives its report, and then its parts. The first inputs are the broadcasts."""

    def work() -> tuple[Any, ...]:
        check, shared = ticket.start(), [[table] for table in inputs[:broadcasts]]
        own = [_as_table(block) for block in inputs[broadcasts:]] if are_blocks else filled(inputs[broadcasts:])
        report, sent = _native.work(description, order, shared, own, are_blocks, check)
        return report, *(table_of(part) if part else None for part in sent)

    return _guarded(work, 1 + parts)


def _as_table(block: Any) -> pyarrow.Table:
    if isinstance(block, pyarrow.Table):
        return block
    from ray.data.block import BlockAccessor

    return BlockAccessor.for_block(block).to_arrow()


def _profile(ticket: Ticket, description: bytes, part: Any) -> Any:
    def work() -> tuple[Any, ...]:
        return _native.query_of_part(description, present([part]), None, ticket.start()).profile(), None

    return _guarded(work, 2)


def _convert(
    ticket: Ticket, description: bytes, part: Any, profile: bytes | None, path: str | None, format: str | None
) -> Any:
    """Gives its warnings, and its table if there is no file to write."""

    def work() -> tuple[Any, ...]:
        query, table = _native.query_of_part(description, present([part]), profile, ticket.start()), None
        if path is None:
            table = table_of(Exported(query.stream()))
        else:
            query.save(path, format)
        return query.warnings(), table

    return _guarded(work, 2)


run, profile, convert = (ray.remote(task) for task in (_run, _profile, _convert))

"""Each way of taking a result, on Ray."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from aggrow import _native
from aggrow._errors import FILE_STREAM_FAILED, Error
from aggrow._folder import Folder
from aggrow._ray import tasks
from aggrow._ray.cancelling import Ref
from aggrow._ray.run import Run, shared
from aggrow._runner import Runner, put_blocks


def _blocks_of(dataset: Any) -> list[tuple[Ref, int]]:
    """Each with its size. Left to itself, Ray Data gives blocks in the order in which they are finished."""
    options = dataset.context.execution_options
    before = options.preserve_order
    options.preserve_order = True
    try:
        bundles = list(dataset.materialize().iter_internal_ref_bundles())
    finally:
        options.preserve_order = before
    pairs = (pair for bundle in bundles for pair in zip(bundle.block_refs, bundle.metadata, strict=True))
    return [(block, about.size_bytes or 0) for block, about in pairs]


class RayRunner(Runner):
    is_local = False

    def __init__(self, query: _native.Query, dataset: object, settings: Mapping[str, Any]) -> None:
        super().__init__(query)
        self._dataset = dataset
        self._settings = settings
        self._blocks: list[tuple[Ref, int]] | None = None
        self._warnings: list[str] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[_native.Query]:
        with self._run(stays_partitioned=False) as run:
            yield _rest(run)

    def warnings(self) -> list[str]:
        return self.query.warnings() + self._warnings

    def explain(self, analyze: bool) -> str:
        note = "A shuffle of no more than partition_size is merged in the caller, with all that follows it.\n"
        text = f"{self.query.explain_logical()}On Ray:\n{self.query.explain_fragments()}{note}"
        if not analyze:
            return text
        with self._run(stays_partitioned=False) as run:
            merge = _rest(run).analyze()
        lines = [f"{own.tasks:>12} {own.sent:>14} {own.seconds * 1e3:>10.1f}  {own.name}\n" for own in run.rounds]
        return f"{text}{'Tasks':>12} {'Bytes sent':>14} {'ms':>10}  Round\n{''.join(lines)}In the caller:\n{merge}"

    def write_parts(self, folder: Folder) -> None:
        with self._run(stays_partitioned=True) as run:
            rest = run.advance()
            if isinstance(rest, list):
                self._converted(run, rest, folder)
            else:
                rest.save(folder.part(0), folder.format)

    def blocks(self) -> list[Ref]:
        with self._run(stays_partitioned=True) as run:
            rest = run.advance()
            return self._converted(run, rest, None) if isinstance(rest, list) else put_blocks(rest.stream())

    @contextlib.contextmanager
    def _run(self, stays_partitioned: bool) -> Iterator[Run]:
        if self._dataset is not None and self._blocks is None:
            self._blocks = _blocks_of(self._dataset)
        run = Run(self.query, self._settings, self._blocks, stays_partitioned)
        has_failed = False
        try:
            yield run
        except (Exception, KeyboardInterrupt) as error:
            has_failed = True
            # The engine knows only that a block has not arrived.
            if run.failure and isinstance(error, Error) and error.code == FILE_STREAM_FAILED:
                raise run.failure from None
            raise
        finally:
            # No task may write a file after the others have been removed.
            run.close(has_failed, waits=stays_partitioned)

    def _converted(self, run: Run, blocks: list[Ref], folder: Folder | None) -> list[Ref]:
        """Makes files or tables of the blocks, after a round that finds the columns which all of them get."""
        blocks = blocks or [None]
        profile = None
        format = folder and folder.format
        if format not in ("json", "canonical", "bson"):
            started = [run.start(tasks.profile, 2, run.description, block)[0] for block in blocks]
            profile = shared(_native.joined_profiles(list(run.finished("columns", iter(started), len(blocks)))))
        results = [
            run.start(tasks.convert, 2, run.description, block, profile, folder and folder.part(number), format)
            for number, block in enumerate(blocks)
        ]
        for warnings in run.finished("write", (report for report, _ in results), len(blocks)):
            self._warnings += [text for text in warnings if text not in self._warnings]
        return [table for _, table in results]


def _rest(run: Run) -> _native.Query:
    rest = run.advance()
    assert not isinstance(rest, list), "only a run that stays partitioned ends in blocks"
    return rest

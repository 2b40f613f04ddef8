"""One run of a query on the cluster: round after round of tasks, until the caller takes over."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import Any

import ray
from tqdm.auto import tqdm

from aggrow import _native
from aggrow._errors import BAD_VALUE, CANCELLED, Error
from aggrow._ray import tasks
from aggrow._ray.cancelling import Ref, Ticket, Tickets

_PARTITION_SIZE = "256M"
# How often a wait looks at the time limit, in seconds.
_PATIENCE = 0.1
# How many blocks a wait looks at. Its cost grows with them.
_FETCHED_AHEAD = 16
# A smaller argument is quicker to send with each task than through the object store.
_INLINE_BYTES = 64 << 10


@dataclass
class Round:
    name: str
    tasks: int = 0
    sent: int = 0
    seconds: float = 0.0


def _cluster(settings: Mapping[str, Any]) -> dict[str, Any]:
    if not ray.is_initialized():
        ray.init()
    threads = settings["threads"] or 1
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    slots = sum(int(node["CPU"]) // threads for node in nodes)
    if nodes and not slots and threads > 1:
        raise Error(f"a task with {threads} threads fits on no node of the cluster", BAD_VALUE)
    memory_per_cpu = [node["memory"] / node["CPU"] for node in nodes if node.get("memory")]
    return {
        "slots": max(slots, 1),
        "threads": threads,
        "memory": int(min(memory_per_cpu) * threads * 2 / 3) if memory_per_cpu else None,
        "partition_size": _PARTITION_SIZE if settings["partition_size"] is None else str(settings["partition_size"]),
    }


def shared(value: bytes) -> Any:
    return value if len(value) < _INLINE_BYTES else ray.put(value)


class Run:
    """Closing it ends the tasks that have not finished."""

    def __init__(
        self,
        query: _native.Query,
        settings: Mapping[str, Any],
        dataset: Sequence[tuple[Ref, int]] | None,
        stays_partitioned: bool,
    ) -> None:
        self._query = query
        self._cluster = _cluster(settings)
        self._progress = settings["progress"]
        sizes = None if dataset is None else [size for _, size in dataset]
        self._job = _native.Job(query, self._cluster, sizes, stays_partitioned)
        self.description = shared(self._job.description())
        # The results of the latest round, or at first the blocks of the Dataset.
        self._held = [block for block, _ in dataset or ()]
        self._is_dataset = dataset is not None
        # A thread of the engine starts the tasks of the last round, while the caller's may close the run.
        self._lock = Lock()
        self._is_closed = False
        self._tickets = Tickets()
        self._unfinished: dict[Ref, Ticket] = {}
        # The blocks that the caller will likely merge and has not fetched, in order.
        self._wanted: dict[Ref, None] = {}
        self.rounds: list[Round] = []
        # What went wrong while the merge waited for a block.
        self.failure: BaseException | None = None

    def advance(self) -> _native.Query | list[Ref]:
        """Runs the rounds that must end first. Gives the query for the rest, or else the blocks of the result."""
        while (step := self._job.step()).kind == "run":
            started = list(self._started(step))
            self._held = [block for _, *blocks in started for block in blocks]
            for report in self.finished(step.name, (report for report, *_ in started), len(started)):
                self.rounds[-1].sent += self._job.note(report)
            self._wanted = {}
        if step.kind == "alone":
            return self._query
        blocks = [self._held[index] for index in step.inputs]
        if step.kind == "done":
            return blocks
        feed = self._streamed(step) if step.kind == "stream" else (tasks.filled(ray.get(blocks)) for _ in range(1))
        return self._job.merge(lambda: self._next(feed))

    def start(self, task: Any, results: int, *arguments: Any, **options: Any) -> list[Ref]:
        """The first result is small, and tells that the task has finished."""
        options |= {"name": "aggrow", "num_returns": results, "num_cpus": self._cluster["threads"]}
        with self._lock:
            self._check()
            ticket = self._tickets.issue()
            refs: list[Ref] = task.options(**options).remote(ticket, *arguments)
            self._unfinished[refs[0]] = ticket
        return refs

    def finished(self, name: str, reports: Iterator[Ref], count: int) -> Iterator[Any]:
        """Waits for the tasks of a round in order, so that the error of the first is the one raised."""
        own = Round(name)
        start = time.perf_counter()
        self.rounds.append(own)
        is_off = None if self._progress is None else not self._progress
        delay = 0 if self._progress else 1
        with tqdm(desc=f"aggrow: {name}", total=count, unit="task", leave=False, disable=is_off, delay=delay) as bar:
            for report in reports:
                while not self._has_finished(report):
                    self._check()
                    bar.update(0)
                del self._unfinished[report]
                own.tasks += 1
                own.seconds = time.perf_counter() - start
                bar.update()
                yield tasks.checked(ray.get(report))

    def close(self, has_failed: bool, waits: bool) -> None:
        """A run that has merely had enough does not wait to withdraw its few queued tasks, which end as they start."""
        with self._lock:
            self._is_closed = True
            self._held = []
            self._wanted = {}
            unfinished = dict(self._unfinished)
        if not ray.is_initialized():
            return
        if unfinished:
            started = self._tickets.withdraw(unfinished) if has_failed else list(unfinished)
            self._tickets.cancel()
            if waits and started:
                ray.wait(started, num_returns=len(started))
        self._tickets.release()

    def _check(self) -> None:
        if self._is_closed:
            raise Error("the query was cancelled", CANCELLED)
        self._job.check()

    def _has_finished(self, report: Ref) -> bool:
        """Waits a little. Ray meanwhile fetches the wanted blocks of tasks that finish earlier."""
        ready, _ = ray.wait([report, *islice(self._wanted, _FETCHED_AHEAD)], timeout=_PATIENCE)
        for block in ready:
            self._wanted.pop(block, None)
        return report in ready

    def _started(self, step: _native._Next) -> Iterator[list[Ref]]:
        broadcasts = [ray.put(tasks.table_of(block)) for block in step.broadcasts]
        is_dataset = self._is_dataset
        self._is_dataset = False
        held = self._held
        for spec, inputs in step.tasks:
            arguments = [self.description, spec, step.partitions, len(broadcasts), is_dataset, *broadcasts]
            arguments += (held[index] for index in inputs)
            # Left to itself, Ray puts a task near its inputs, or else queues it on a node that was idle a moment ago.
            options = {} if inputs else {"scheduling_strategy": "SPREAD"}
            results = self.start(tasks.run, 1 + step.partitions, *arguments, **options)
            if step.last_is_for_caller:
                self._wanted[results[-1]] = None
            yield results

    def _streamed(self, step: _native._Next) -> Iterator[list[Any]]:
        """Only so many tasks run ahead of the merge, which may be slow, or have enough after the first."""
        waiting = self._started(step)
        under_way = deque(islice(waiting, 2 * self._cluster["slots"]))
        count = len(step.tasks)
        for report in self.finished(step.name, (under_way[0][0] for _ in range(count)), count):
            self.rounds[-1].sent += self._job.note(report)
            _, block = under_way.popleft()
            self._wanted.pop(block, None)
            under_way.extend(islice(waiting, 1))
            yield [ray.get(block)]

    def _next(self, feed: Iterator[list[Any]]) -> list[Any] | None:
        try:
            blocks = next(feed, None)
            return None if blocks is None else tasks.present(blocks)
        except BaseException as failure:
            self.failure = failure
            raise

"""Ends the tasks of a run.

`ray.cancel` aborts the caller's process if the task happens to finish at that moment, so a task that has started is
asked to stop instead. Each caller lists its latest cancelled runs under one key in the cluster's store, which the tasks
look at.

That does not reach a task that waits for a CPU. So each task has a key of its own, which it claims when it starts. If
the caller claims it first, the task cannot be about to finish, and `ray.cancel` is safe.
"""

from __future__ import annotations

import itertools
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from threading import RLock
from typing import Any

import ray
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_get, _internal_kv_put

from aggrow._errors import CANCELLED, Error

Ref = Any

# The seconds between a task's looks. They grow with its age, so that a large cluster does not ask often.
_LEAST_PAUSE = 0.1
_MOST_PAUSE = 2.0
# The most seconds that the caller waits for `ray.cancel` to take effect.
_WITHDRAWAL_SECONDS = 5.0

_STARTED = b"started"
_WITHDRAWN = b"withdrawn"

_KEY = f"aggrow:{secrets.token_hex(8)}"
_cancelled: deque[bytes] = deque(maxlen=256)
# The garbage collector may close another run while this is held.
_lock = RLock()


@dataclass(frozen=True)
class Ticket:
    """Stands for one task of a run, and travels with it."""

    list_key: str
    run: bytes
    own_key: str

    def start(self) -> Callable[[], None]:
        """Gives a check for the task to call often. That raises once the run has been cancelled, and so does this."""
        start = due = time.monotonic()

        def check() -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + min(max((now - start) / 4, _LEAST_PAUSE), _MOST_PAUSE)
                if self.run in (_internal_kv_get(self.list_key) or b""):
                    raise Error("the query was cancelled", CANCELLED)

        # A task that Ray retries finds its own claim.
        if not self.claim(_STARTED) and _internal_kv_get(self.own_key) != _STARTED:
            # `ray.cancel` is on its way, and interrupts one of these pauses.
            while time.monotonic() < start + _WITHDRAWAL_SECONDS:
                time.sleep(_LEAST_PAUSE)
            raise Error("the query was cancelled", CANCELLED)
        try:
            check()
        except Error:
            # The caller has made all its own claims, and may have released the run's before this one came.
            _internal_kv_del(self.own_key)
            raise
        return check

    def claim(self, state: bytes) -> bool:
        """Whether this is the first claim."""
        return not _internal_kv_put(self.own_key, state, overwrite=False)


class Tickets:
    """Those of one run."""

    def __init__(self) -> None:
        self._run = secrets.token_hex(8)
        self._prefix = f"{_KEY}:{self._run}:"
        self._numbers = itertools.count()

    def issue(self) -> Ticket:
        return Ticket(_KEY, self._run.encode(), f"{self._prefix}{next(self._numbers)}")

    def withdraw(self, unfinished: Mapping[Ref, Ticket]) -> list[Ref]:
        """Takes the tasks that have not started out of Ray's queue, and gives the others."""
        queued = {ref for ref, ticket in unfinished.items() if ticket.claim(_WITHDRAWN)}
        for ref in queued:
            ray.cancel(ref)
        ray.wait(list(queued), num_returns=len(queued), timeout=_WITHDRAWAL_SECONDS)
        return [ref for ref in unfinished if ref not in queued]

    def cancel(self) -> None:
        """Asks every task to stop, now or when it starts."""
        with _lock:
            _cancelled.append(self._run.encode())
            _internal_kv_put(_KEY, b" ".join(_cancelled))

    def release(self) -> None:
        """Removes the claims from the store."""
        _internal_kv_del(self._prefix, del_by_prefix=True)

"""Tells the tasks of a run to stop.

`ray.cancel` cannot be used: it aborts the caller's process if the task happens to finish at that moment. Each caller
instead lists its latest cancelled runs under one key in the cluster's store, which the tasks look at.
"""

from __future__ import annotations

import secrets
import time
from collections import deque
from collections.abc import Callable
from threading import RLock

from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

from aggrow._errors import CANCELLED, Error

# The seconds between a task's looks. They grow with its age, so that a large cluster does not ask often.
_LEAST_PAUSE, _MOST_PAUSE = 0.1, 2.0

_KEY = f"aggrow:{secrets.token_hex(8)}"
_cancelled: deque[bytes] = deque(maxlen=256)
# The garbage collector may close another run while this is held.
_lock = RLock()


class Ticket:
    """Stands for one run, and travels with its tasks."""

    def __init__(self) -> None:
        self._key, self._run = _KEY, secrets.token_hex(8).encode()

    def cancel(self) -> None:
        with _lock:
            _cancelled.append(self._run)
            _internal_kv_put(self._key, b" ".join(_cancelled))

    def checker(self) -> Callable[[], None]:
        """For a task to call often. That raises once the run has been cancelled, and so does this."""
        start = due = time.monotonic()

        def check() -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + min(max((now - start) / 4, _LEAST_PAUSE), _MOST_PAUSE)
                if self._run in (_internal_kv_get(self._key) or b""):
                    raise Error("the query was cancelled", CANCELLED)

        check()
        return check

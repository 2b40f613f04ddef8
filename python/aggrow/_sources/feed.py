"""An iterator of dicts. It is read as far as a query asks, and what it gave is kept for the next."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from aggrow import _native
from aggrow._encoding import Codec, encode_at
from aggrow._errors import CANCELLED, Error
from aggrow._paths import Path
from aggrow._sources.ready import Ready

# Each chunk has as many documents as all before it, up to these bounds.
_CHUNK_DOCUMENTS = 8192
_CHUNK_BYTES = 1 << 20

# What is kept beyond this is in a temporary file.
_MEMORY_BYTES = 64 << 20


class Recording:
    """The chunks of BSON that an iterator has given."""

    def __init__(self, first: Any, codec: Codec, temp_dir: Path | None) -> None:
        self.failure: Exception | None = None
        self._codec = codec
        self._unread = [first]
        self._count = 0
        self._has_ended = False
        self._ends = [0]
        self._lock = threading.RLock()
        folder = None if temp_dir is None else os.fspath(temp_dir)
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def chunk(self, rest: Iterator[Any], number: int) -> bytes | None:
        with self._lock:
            if number + 1 == len(self._ends) and not self._has_ended:
                self._extend(rest)
            if number + 1 < len(self._ends):
                self._file.seek(self._ends[number])
                return self._file.read(self._ends[number + 1] - self._ends[number])
            if self.failure:
                raise self.failure
            return None

    def _extend(self, rest: Iterator[Any]) -> None:
        """A failure waits until the documents before it have been taken."""
        documents = chain(self._unread, rest)
        self._unread = []
        wanted = min(max(self._count, 1), _CHUNK_DOCUMENTS)
        chunk = bytearray()
        try:
            for document in islice(documents, wanted):
                chunk += encode_at(document, self._count, self._codec)
                self._count += 1
                if len(chunk) >= _CHUNK_BYTES:
                    break
            self._has_ended = not chunk
            if chunk:
                self._append(chunk)
        except Exception as failure:
            self._has_ended = True
            self.failure = failure
            self._append(chunk)
        except BaseException:
            self._has_ended = True
            self.failure = Error("the source was interrupted, and has lost documents", CANCELLED)
            raise

    def _append(self, chunk: bytearray) -> None:
        self._file.seek(self._ends[-1])
        self._file.write(chunk)
        self._ends.append(self._ends[-1] + len(chunk))


class Feed(Ready):
    def __init__(self, rest: Iterator[Any], recording: Recording) -> None:
        self._rest = rest
        self.recording = recording

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        catalog.set_feed(name, partial(self.recording.chunk, self._rest))

    def failure(self) -> Exception | None:
        return self.recording.failure

"""Paths, and files that are open."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from aggrow import _native
from aggrow._paths import Path, absolute_input
from aggrow._sources.ready import Ready


class Paths(Ready):
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [absolute_input(path) for path in paths]
        self.can_rerun = not any(map(_is_pipe, self._paths))

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        for path in self._paths:
            catalog.add_path(name, path)


def _is_pipe(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def opened(file: Any, options: Mapping[str, Any]) -> Paths:
    """What is left of it. It may be closed before that is read, so it is copied, unless it is a whole file on disk."""
    name = getattr(file, "name", None)
    name = name if isinstance(name, str) else ""
    if _is_all_of(file, name):
        return Paths([name])
    folder = tempfile.mkdtemp(prefix="aggrow-", dir=options.get("temp_dir"))
    # Its ending tells a format where its content does not.
    path = os.path.join(folder, "open-" + (os.path.basename(name.strip("<>")) or "file"))
    paths = Paths([path])
    weakref.finalize(paths, _remove, folder, os.getpid())
    start = _position(file)
    if isinstance(file.read(0), str):
        # Text is saved as it will be read.
        with open(path, "w", encoding=options.get("encoding") or "utf-8", errors="surrogateescape", newline="") as text:
            shutil.copyfileobj(file, text)
    else:
        with open(path, "wb") as copy:
            shutil.copyfileobj(file, copy)
    if start is not None:
        file.seek(start)
    return paths


def _is_all_of(file: Any, name: str) -> bool:
    is_plain = isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO) and os.path.isfile(name)
    return is_plain and os.path.samestat(os.fstat(file.fileno()), os.stat(name)) and file.tell() == 0


def _position(file: Any) -> int | None:
    try:
        return int(file.tell())
    except OSError:
        return None


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)

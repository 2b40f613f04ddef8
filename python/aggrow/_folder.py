"""A new folder of files, which is there only if all were written."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator

from aggrow import _native
from aggrow._errors import BAD_VALUE, FILE_STREAM_FAILED, Error
from aggrow._paths import is_url

_ENDINGS = {"json": "jsonl", "canonical": "jsonl"} | {own: own for own in ("parquet", "arrow", "bson", "csv", "tsv")}


class Folder:
    def __init__(self, path: str, format: str) -> None:
        self._path = path
        self.format = format
        self.names: list[str] = []

    def part(self, number: int) -> str:
        """Where to write a part. The names sort in the order of the numbers."""
        self.names.append(f"part-{number:05}.{_ENDINGS[self.format]}")
        return f"{self._path}/{self.names[-1]}"


@contextlib.contextmanager
def new_folder(path: str, format: str) -> Iterator[Folder]:
    if format not in _ENDINGS:
        raise Error(f"format is one of {list(_ENDINGS)}, not {format!r}", BAD_VALUE)
    with _as_error(path):
        is_taken = _native.has_objects(path) if is_url(path) else os.path.exists(path) and bool(os.listdir(path))
    if is_taken:
        raise Error(f"{path!r} is not empty, and will not be overwritten", BAD_VALUE)
    yield from _in_s3(path, format) if is_url(path) else _on_disk(os.path.realpath(path), format)


def _in_s3(url: str, format: str) -> Iterator[Folder]:
    """S3 cannot rename, so each part appears when it is whole, and all are removed after a failure."""
    folder = Folder(url, format)
    try:
        yield folder
    except BaseException:
        for name in folder.names:
            _native.remove_object(f"{url}/{name}")
        raise


def _on_disk(path: str, format: str) -> Iterator[Folder]:
    draft = os.path.join(os.path.dirname(path), f".aggrow-{secrets.token_hex(6)}")
    with _as_error(path):
        os.mkdir(draft)
    try:
        yield Folder(draft, format)
        with _as_error(path):
            os.replace(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def _as_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise Error(f"cannot write the results: {path!r}: {cause.strerror}", FILE_STREAM_FAILED) from None

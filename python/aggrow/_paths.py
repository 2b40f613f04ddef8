"""Paths of this machine, of S3, and of servers."""

import glob
import os

Path = str | os.PathLike[str]


def is_server(path: str) -> bool:
    return path.startswith(("mongodb://", "mongodb+srv://"))


def is_url(path: str) -> bool:
    return path.startswith("s3://") or is_server(path)


def absolute(path: Path) -> str:
    """A result is computed later, when the working folder may be another."""
    path = os.path.expanduser(path)
    return path if is_url(path) else os.path.abspath(path)


def absolute_input(path: Path) -> str:
    """The same for what may be a glob, or standard input."""
    path = os.path.expanduser(path)
    if path == "-" or is_url(path):
        return path
    is_pattern = not os.path.exists(path) and any(character in path for character in "*?[")
    return os.path.join(glob.escape(os.getcwd()) if is_pattern else os.getcwd(), path)

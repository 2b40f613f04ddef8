"""MongoDB aggregation pipelines, run directly on files and data frames."""

from aggrow._cursor import Cursor
from aggrow._database import Collection, Database, open
from aggrow._errors import DataWarning, Error
from aggrow._native import __version__
from aggrow._query import Options, aggregate
from aggrow._result import Result

__all__ = [
    "Collection",
    "Cursor",
    "DataWarning",
    "Database",
    "Error",
    "Options",
    "Result",
    "__version__",
    "aggregate",
    "open",
]

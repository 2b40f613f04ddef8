"""The result of `find`, which can be sorted and limited until it is read."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from bson import Code
from pymongo.errors import InvalidOperation

from aggrow._query import index_key
from aggrow._result import Result

if TYPE_CHECKING:
    from aggrow._database import Collection


class Cursor(Result):
    """As PyMongo's, and with all that a `Result` has."""

    __module__ = "aggrow"

    def __init__(self, collection: Collection, clauses: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self.collection = collection
        self._clauses = {"find": collection.name, **clauses}
        self._options = dict(options)
        super().__init__(partial(collection._prepare, self._clauses, self._options), is_cursor=True)

    def _with(self, settings: dict[str, Any], name: str, value: Any) -> Cursor:
        if self._cursor is not None:
            raise InvalidOperation("cannot set options after executing query")
        self._reset()
        settings[name] = value
        return self

    def sort(self, key_or_list: Any, direction: Any = None) -> Cursor:
        return self._with(self._clauses, "sort", index_key(key_or_list, direction))

    def skip(self, skip: int) -> Cursor:
        return self._with(self._clauses, "skip", skip)

    def limit(self, limit: int) -> Cursor:
        return self._with(self._clauses, "limit", abs(limit))

    def where(self, code: str) -> Cursor:
        return self._with(self._clauses, "filter", {**self._clauses["filter"], "$where": Code(code)})

    def hint(self, index: Any) -> Cursor:
        return self._with(self._clauses, "hint", index if isinstance(index, str | None) else index_key(index))

    def collation(self, collation: Any) -> Cursor:
        return self._with(self._options, "collation", collation)

    def max_time_ms(self, max_time_ms: int | None) -> Cursor:
        return self._with(self._options, "maxTimeMS", max_time_ms)

    def batch_size(self, batch_size: int) -> Cursor:
        return self

    def allow_disk_use(self, allow_disk_use: bool) -> Cursor:
        return self

    def comment(self, comment: Any) -> Cursor:
        return self

    def close(self) -> None:
        """It gives no more documents, even if it has given none."""
        self._cursor = self._cursor or self._start()
        super().close()

    def rewind(self) -> Cursor:
        super().close()
        self._reset()
        return self

    def clone(self) -> Cursor:
        """One with the same query, which has not been read."""
        return Cursor(self.collection, copy.deepcopy(self._clauses), self._options)

    __copy__ = clone

    def distinct(self, key: str) -> list[Any]:
        """Among all that the filter matches, whatever the limit."""
        return self.collection.distinct(key, self._clauses["filter"], **self._options)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> Cursor: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | Cursor:
        """A slice replaces its skip and its limit. An index counts from its skip."""
        if not isinstance(index, slice):
            if index < 0:
                raise IndexError("a cursor has no negative index")
            for document in self.clone().skip(self._clauses.get("skip", 0) + index).limit(1):
                return document
            raise IndexError(f"the cursor has no document at index {index}")
        start = index.start or 0
        if index.step is not None or start < 0 or (index.stop is not None and index.stop < start):
            raise IndexError("a slice of a cursor has no step, and no negative length or start")
        self.skip(start).limit(0 if index.stop is None else index.stop - start)
        # To MongoDB, a limit of zero is none.
        return self.skip(sys.maxsize) if index.stop == start else self

"""A folder, a dump or some collections in memory, in PyMongo's manner."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import bson
from pymongo import CursorType

from aggrow import _native, _sources
from aggrow._cursor import Cursor
from aggrow._encoding import Codec
from aggrow._paths import Path, absolute
from aggrow._query import (
    Command,
    Location,
    Options,
    Pipeline,
    aggregate,
    check_names,
    command_of,
    index_key,
    new_catalog,
    prepare,
    run,
)
from aggrow._result import Prepared, Result
from aggrow._sources import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The arguments of PyMongo's find that aggregate spells another way, and those that change no answer.
_RENAMED = {"max_time_ms": "maxTimeMS", "batch_size": "batchSize", "allow_disk_use": "allowDiskUse"}
_IGNORED = ("no_cursor_timeout", "allow_partial_results", "session")


def open(path: Path | Mapping[str, Source], database: str | None = None, **options: Unpack[Options]) -> Database:
    """Opens a folder whose files are collections, a dump, a workbook, a mongodb:// URI, or a dict of named sources.

    `database` chooses one of a dump or a server that has several. The options hold for every pipeline that gives no
    others.
    """
    location = Location(None if isinstance(path, Mapping) else absolute(path), database)
    catalog = new_catalog(options, location)
    given = {**(path if isinstance(path, Mapping) else {}), **(options.get("collections") or {})}
    for name in given:
        _check_name(name)
    collections = {name: _sources.ready(source, options, is_kept=True) for name, source in given.items()}
    return Database(location, {**options, "collections": collections}, catalog)


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a collection's name is a str, not {type(name).__name__}")


def _check_attribute(name: str) -> None:
    if name.startswith("_"):
        raise AttributeError(f"use [{name!r}] for a collection whose name starts with an underscore")


class Database:
    """Its collections are attributes and items. A query on one that it lacks is an error, unless `strict`."""

    __module__ = "aggrow"
    __iter__ = None

    def __init__(self, location: Location, options: Mapping[str, Any], catalog: _native.Catalog) -> None:
        self._location = location
        self._options = options
        # Each query lists the path anew. While this is held, a compressed tar is not decompressed again.
        self._catalog = catalog

    @property
    def name(self) -> str:
        """The one that it was opened by, or else its own."""
        return self._location.name or self._catalog.database_name() or "test"

    def list_collection_names(self, session: Any = None, filter: Mapping[str, Any] | None = None) -> list[str]:
        """The names of its collections and views. The filter sees only the field `name`."""
        stored = new_catalog(self._options, self._location).collection_names()
        named = [{"name": name} for name in sorted({*stored, *self._options["collections"]})]
        return [own["name"] for own in aggregate(named, [{"$match": filter or {}}])]

    def get_collection(self, name: str, codec_options: Codec | None = None, **_: Any) -> Collection:
        return self.with_options(codec_options)[name]

    def with_options(self, codec_options: Codec | None = None, **_: Any) -> Database:
        """PyMongo's other options, such as a read preference, mean nothing for files."""
        options = {**self._options, "codec_options": codec_options}
        return Database(self._location, options, self._catalog) if codec_options else self

    def aggregate(self, pipeline: Pipeline, session: Any = None, **options: Unpack[Options]) -> Result:
        """Runs a pipeline that makes its own documents, or a call pasted from mongosh, which names its collection."""
        return run(self._prepare(None, command_of(pipeline), options), is_cursor=True)

    def _prepare(self, collection: str | None, command: Command, options: Mapping[str, Any]) -> Prepared:
        others = {**self._options["collections"], **(options.get("collections") or {})}
        options = {**self._options, **options, "collections": others}
        return prepare(command, options, database=self._location, collection=collection)

    def __getitem__(self, name: str) -> Collection:
        _check_name(name)
        return Collection(self, name)

    def __getattr__(self, name: str) -> Collection:
        _check_attribute(name)
        return Collection(self, name)

    def __repr__(self) -> str:
        path = self._location.path and _native.printable(self._location.path)
        return f"aggrow.open({path!r})" if path else f"aggrow.open(<{', '.join(self._options['collections'])}>)"


class Collection:
    """One collection of a `Database`, with the methods by which PyMongo reads. Each takes `aggregate`'s options."""

    __module__ = "aggrow"
    __iter__ = None

    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name

    @property
    def full_name(self) -> str:
        return f"{self.database.name}.{self.name}"

    def _prepare(self, command: Command, options: Mapping[str, Any]) -> Prepared:
        return self.database._prepare(self.name, command, options)

    def with_options(self, codec_options: Codec | None = None, **_: Any) -> Collection:
        return self.database.get_collection(self.name, codec_options)

    def aggregate(self, pipeline: Pipeline, session: Any = None, **options: Unpack[Options]) -> Result:
        """Runs a pipeline on it. The database's other collections are there for `$lookup`."""
        return run(self._prepare(command_of(pipeline), options), is_cursor=True)

    def find(
        self,
        filter: Mapping[str, Any] | None = None,
        projection: Mapping[str, Any] | Iterable[str] | None = None,
        skip: int = 0,
        limit: int = 0,
        *,
        sort: Any = None,
        hint: Any = None,
        cursor_type: int = CursorType.NON_TAILABLE,
        **options: Any,
    ) -> Cursor:
        if not isinstance(filter, Mapping | None) or isinstance(projection, str):
            raise TypeError("a filter is a dict, and a projection a dict or a list of names")
        clauses = {"filter": filter or {}, "skip": skip, "limit": abs(limit)}
        if projection:
            clauses["projection"] = projection if isinstance(projection, Mapping) else dict.fromkeys(projection, 1)
        if cursor_type & CursorType.TAILABLE:
            clauses["tailable"] = True
        if sort:
            clauses["sort"] = index_key(sort)
        options = {_RENAMED.get(name, name): value for name, value in options.items() if name not in _IGNORED}
        check_names(options)
        return Cursor(self, clauses, options).hint(hint)

    def find_one(self, filter: Any = None, *arguments: Any, **options: Any) -> dict[str, Any] | None:
        """A filter that is no dict is an `_id`."""
        filter = filter if isinstance(filter, Mapping | None) else {"_id": filter}
        with self.find(filter, *arguments, **options).limit(1) as cursor:
            return next(cursor, None)

    def count_documents(
        self,
        filter: Mapping[str, Any],
        session: Any = None,
        *,
        skip: int | None = None,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> int:
        page = [{name: count} for name, count in [("$skip", skip), ("$limit", limit)] if count is not None]
        counts = self.aggregate([{"$match": filter}, *page, {"$count": "n"}], **options)
        return sum(int(count["n"]) for count in counts)

    def estimated_document_count(self, **options: Unpack[Options]) -> int:
        """It is exact."""
        return self.count_documents({}, **options)

    def distinct(
        self, key: str, filter: Mapping[str, Any] | None = None, session: Any = None, **options: Unpack[Options]
    ) -> list[Any]:
        stages = bson.decode(_native.distinct_stages(key))["stages"]
        return self.aggregate([{"$match": filter or {}}, *stages], **options)._distinct(key)

    def __getitem__(self, name: str) -> Collection:
        """As in PyMongo, `db.fs.files` is the collection `fs.files`."""
        _check_name(name)
        return Collection(self.database, f"{self.name}.{name}")

    def __getattr__(self, name: str) -> Collection:
        _check_attribute(name)
        return self[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Collection) and (self.database, self.name) == (other.database, other.name)

    def __hash__(self) -> int:
        return hash((self.database, self.name))

    def __call__(self, *_: object, **__: object) -> NoReturn:
        method = self.name.rpartition(".")[2]
        raise TypeError(f"there is no method {method}: aggrow only reads, by find, aggregate and their kin")

    def __repr__(self) -> str:
        return f"{self.database!r}[{self.name!r}]"

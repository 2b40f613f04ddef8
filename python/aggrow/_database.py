"""A folder or a dump, in PyMongo's manner."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aggrow._paths import Path, absolute
from aggrow._query import Options, Pipeline, new_catalog, run
from aggrow._result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


def open(path: Path, database: str | None = None, **options: Unpack[Options]) -> Database:
    """Opens a folder whose files are collections, or a mongodump folder or archive.

    `database` chooses one of a dump that has several. The options hold for every pipeline that gives no others.
    """
    location = (absolute(path), database)
    new_catalog(options, location)
    return Database(location, options)


class Database:
    """Its collections are attributes and items. A pipeline on one that it lacks is an error, unless `strict`."""

    __module__ = "aggrow"

    def __init__(self, location: tuple[str, str | None], options: Mapping[str, Any]) -> None:
        self._location = location
        self._options = options

    def list_collection_names(self) -> list[str]:
        """The names of its collections and views."""
        return new_catalog(self._options, self._location).collection_names()

    def get_collection(self, name: str) -> Collection:
        return Collection(self, name)

    def aggregate(self, pipeline: Pipeline, **options: Unpack[Options]) -> Result:
        """Runs a pipeline that makes its own documents, or a call pasted from mongosh, which names its collection."""
        return self._run(None, pipeline, options)

    def _run(self, collection: str | None, pipeline: Pipeline, options: Mapping[str, Any]) -> Result:
        others = {**(self._options.get("collections") or {}), **(options.get("collections") or {})}
        options = {**self._options, **options, "collections": others}
        return run(pipeline, options, database=self._location, collection=collection)

    def __getitem__(self, name: str) -> Collection:
        if not isinstance(name, str):
            raise TypeError(f"a collection's name is a str, not {type(name).__name__}")
        return Collection(self, name)

    def __getattr__(self, name: str) -> Collection:
        if name.startswith("_"):
            raise AttributeError(f"use database[{name!r}] for a collection whose name starts with an underscore")
        return Collection(self, name)

    def __repr__(self) -> str:
        return f"aggrow.open({self._location[0]!r})"


class Collection:
    """One collection of a `Database`."""

    __module__ = "aggrow"

    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name

    def aggregate(self, pipeline: Pipeline, **options: Unpack[Options]) -> Result:
        """Runs a pipeline on it. The database's other collections are there for `$lookup`."""
        return self.database._run(self.name, pipeline, options)

    def __repr__(self) -> str:
        return f"{self.database!r}[{self.name!r}]"

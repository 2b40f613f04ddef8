"""A PyMongo collection, which is asked for raw batches of just the needed documents and fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import bson
from bson.codec_options import CodecOptions
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.errors import OperationFailure

from aggrow import _native
from aggrow._sources.ready import Ready

_UNAUTHORIZED = 13
_RAW = CodecOptions(document_class=RawBSONDocument)


class Live(Ready):
    def __init__(self, collection: Collection[Any]) -> None:
        self._collection = collection.with_options(codec_options=_RAW)

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        shown = f"the server's collection {self._collection.full_name!r}"
        catalog.set_live(name, shown, self._metadata(), self._bytes(), self._find)

    def _metadata(self) -> bytes:
        """As mongodump notes it. A user may be allowed to read the documents, and not this."""
        collection = self._collection
        metadata: dict[str, Any] = {}
        try:
            metadata["options"] = collection.options()
            if "viewOn" not in metadata["options"]:
                metadata["indexes"] = list(collection.list_indexes())
        except OperationFailure as refusal:
            if refusal.code != _UNAUTHORIZED:
                raise
        return bson.encode(metadata)

    def _bytes(self) -> int | None:
        try:
            shards = self._collection.aggregate([{"$collStats": {"storageStats": {}}}])
            return sum(int(shard["storageStats"]["size"]) for shard in shards)
        except OperationFailure:
            return None

    def _find(self, filter: bytes | None, projection: bytes | None) -> Callable[[], bytes | None]:
        batches: Any = self._collection.find_raw_batches(
            RawBSONDocument(filter) if filter else None, bson.decode(projection) if projection else None
        )
        return lambda: next(batches, None)

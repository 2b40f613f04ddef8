"""What every kind of source becomes."""

from __future__ import annotations

from abc import ABC, abstractmethod

from aggrow import _native


class Ready(ABC):
    # Whether a second run of a query finds the same documents.
    can_rerun = True

    @abstractmethod
    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        """Without a name it is the collection that the pipeline starts from."""

    def failure(self) -> Exception | None:
        """What the caller's own code raised while it was read."""
        return None


class Encoded(Ready):
    def __init__(self, documents: bytes) -> None:
        self._documents = documents

    def add_to(self, catalog: _native.Catalog, name: str | None) -> None:
        catalog.set_bson(name, self._documents)

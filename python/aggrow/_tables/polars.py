"""A Polars frame, in which BSON's types are extension types."""

from __future__ import annotations

import contextlib
import threading

import polars

from aggrow._runner import Exported
from aggrow._tables import ANY_VALUE, BINARY, DECIMAL128, OBJECT_ID

# Earlier versions lose extension types, or export them wrongly.
if [int(part) for part in polars.__version__.split(".")[:2]] < [1, 38]:
    raise ImportError(f"to_polars needs Polars 1.38 or later, not {polars.__version__}")

_registering = threading.Lock()


def frame_of(stream: object) -> polars.DataFrame:
    """Polars 1 drops an extension type that is not registered. None stays so, or PyMongoArrow could not be imported."""
    with _registering, contextlib.ExitStack() as registered:
        for name in (OBJECT_ID, DECIMAL128, BINARY, ANY_VALUE):
            if polars.get_extension_type(name) is None:
                polars.register_extension_type(name, polars.Extension)
                registered.callback(polars.unregister_extension_type, name)
        return polars.DataFrame(Exported(stream))

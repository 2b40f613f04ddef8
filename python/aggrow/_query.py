"""From a pipeline, its sources and its options to a result."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from bson import json_util
from bson.binary import UuidRepresentation
from bson.raw_bson import RawBSONDocument
from pymongo.collation import Collation

from aggrow import _native, _sources
from aggrow._encoding import DEFAULT_CODEC, Codec, codec_of, encode
from aggrow._errors import BAD_VALUE, Error
from aggrow._paths import Path, absolute
from aggrow._result import Prepared, Result
from aggrow._runner import Runner
from aggrow._sources import Source
from aggrow._tables.schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

Pipeline = str | Sequence[Mapping[str, Any]]
Command = str | Mapping[str, Any]


class Location(NamedTuple):
    """Where a database is. One that has no path has only the collections that were given."""

    path: str | None
    name: str | None


class Options(TypedDict, total=False):
    """The keyword arguments of `aggregate` and `open`. Most are the command's flags of the same names."""

    collections: Mapping[str, Source] | None
    let: Mapping[str, Any] | None
    collation: Mapping[str, Any] | Collation | None
    hint: str | Mapping[str, Any] | Sequence[Any] | None
    text_index: Mapping[str, int] | None
    similarity: Literal["cosine", "dotProduct", "euclidean"] | None
    strict: bool | None
    out_dir: Path | None
    codec_options: Codec | None
    schema: Schema | None

    threads: int | None
    memory_limit: int | str | None
    temp_dir: Path | None
    timeout: float | None

    engine: Literal["local", "ray"] | None
    partition_size: int | str | None
    progress: bool | None

    input_format: Literal["bson", "json", "csv", "parquet", "arrow"] | None
    encoding: str | None
    delimiter: str | None
    decimal: Literal[".", ","] | None
    header_line: int | None
    quoting: Literal["double", "backslash", "none"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    skip_rows: int | None
    skip_footer: int | None
    totals: Literal["skip", "keep"] | None
    column_types: dict[str, str] | None
    skip_bad_rows: bool | None
    nulls: Literal["null", "missing"] | None

    # PyMongo's. The first is a timeout, and the others cannot change an answer.
    maxTimeMS: int | None
    allowDiskUse: bool | None
    batchSize: int | None
    comment: Any


UNSET: dict[str, Any] = dict.fromkeys(Options.__annotations__)

# It leaves every binary subtype as it is.
_EXACT = DEFAULT_CODEC.with_options(document_class=RawBSONDocument, uuid_representation=UuidRepresentation.UNSPECIFIED)


def aggregate(source: Source | None, pipeline: Pipeline, **options: Unpack[Options]) -> Result:
    """Runs a MongoDB aggregation pipeline.

    `source` is a path, a glob or a list of those; an open file; dicts; a PyMongo collection; a pyarrow, Polars, pandas
    or DuckDB object, or any other that exports an Arrow stream; or None, if the pipeline makes its own documents.
    `pipeline` is a list of stages, or text in JSON or the syntax of mongosh. With `engine="ray"` it runs on a Ray
    cluster, on paths or a Ray Dataset.
    """
    return run(prepare(command_of(pipeline), options, source=source), is_cursor=False)


def command_of(pipeline: Pipeline) -> Command:
    return pipeline if isinstance(pipeline, str) else {"pipeline": pipeline}


def run(prepared: Prepared, *, is_cursor: bool) -> Result:
    result = Result(lambda: prepared, is_cursor=is_cursor)
    if prepared.runner.query.stores():
        result._keep()
    return result


def check_names(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - UNSET.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")


def new_catalog(options: Mapping[str, Any], database: Location | None) -> _native.Catalog:
    check_names(options)
    out_dir = options.get("out_dir")
    temp_dir = options.get("temp_dir")
    catalog = _native.Catalog({**UNSET, **options}, None if out_dir is None else absolute(out_dir), temp_dir)
    if database and database.path is not None:
        catalog.set_database(database.path, database.name)
    elif database and options.get("strict"):
        catalog.let_absent_be_empty()
    return catalog


def index_key(keys: Any, direction: Any = None) -> dict[str, Any]:
    """A sort or the key of an index, from any of the forms that PyMongo takes."""
    if isinstance(keys, str):
        return {keys: 1 if direction is None else direction}
    if isinstance(keys, Mapping):
        return dict(keys)
    return dict((key, 1) if isinstance(key, str) else key for key in keys)


def _as_json(value: Any, name: str, codec: Codec) -> str:
    if isinstance(value, Mapping):
        value = RawBSONDocument(encode(value, name, codec), _EXACT)
    return json_util.dumps(value, json_options=json_util.CANONICAL_JSON_OPTIONS)


def _settings(options: Mapping[str, Any], collection: str | None, codec: Codec) -> dict[str, Any]:
    """The options in the forms that the engine takes."""
    settings = {**UNSET, **options, "collection": collection}
    if settings["engine"] not in (None, "local", "ray"):
        raise Error(f'engine is "local" or "ray", not {settings["engine"]!r}', BAD_VALUE)
    if isinstance(settings["collation"], Collation):
        settings["collation"] = settings["collation"].document
    if isinstance(settings["hint"], list | tuple):
        settings["hint"] = index_key(settings["hint"])
    for name in ("let", "collation", "hint"):
        if settings[name] is not None:
            settings[name] = _as_json(settings[name], name, codec)
    if settings["text_index"] is not None:
        settings["text_index"] = list(settings["text_index"].items())
    if settings["temp_dir"] is not None:
        settings["temp_dir"] = os.path.abspath(settings["temp_dir"])
    if settings["memory_limit"] is not None:
        settings["memory_limit"] = str(settings["memory_limit"])
    if settings["timeout"] is None and settings["maxTimeMS"]:
        settings["timeout"] = settings["maxTimeMS"] / 1000
    return settings


def prepare(
    command: Command,
    options: Mapping[str, Any],
    *,
    source: Source | None = None,
    database: Location | None = None,
    collection: str | None = None,
) -> Prepared:
    catalog = new_catalog(options, database)
    codec = codec_of(options)
    settings = _settings(options, collection, codec)
    is_on_ray = settings["engine"] == "ray"
    dataset = source if is_on_ray and _sources.is_dataset(source) else None
    given = {**(settings["collections"] or {}), **({} if source is None or dataset is not None else {None: source})}
    sources = [_sources.ready(own, options) for own in given.values()]
    for name, own in zip(given, sources, strict=True):
        own.add_to(catalog, name)
    written = command if isinstance(command, str) else encode(command, "the command", codec)
    query = _native.Query(written, catalog, settings)
    runner = _on_ray(query, dataset, settings) if is_on_ray else Runner(query)
    return Prepared(runner, catalog, sources, codec, settings["schema"])


def _on_ray(query: _native.Query, dataset: object, settings: Mapping[str, Any]) -> Runner:
    try:
        from aggrow._ray.runner import RayRunner
    except ModuleNotFoundError as cause:
        raise ImportError(f'engine="ray" needs {cause.name}: pip install "aggrow[ray]"') from cause
    return RayRunner(query, dataset, settings)

"""The nearest places and the nearest embeddings, and the files that they are sought in."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
from polars import col
from questions import Question

FILES = {"places": "places.parquet", "embeddings": "embeddings.parquet"}

PLACES = 5_000_000
EMBEDDINGS = 500_000
DIMENSIONS = 384
# DuckDB's size of a row group, which gives each engine enough of them for its threads.
GROUP_ROWS = 122_880

LONGITUDE, LATITUDE = 2.3522, 48.8566
VECTOR: list[float] = np.random.default_rng(3).standard_normal(DIMENSIONS, np.float32).tolist()


def places() -> pa.Table:
    """GeoJSON points around 2,000 towns, in no order."""
    chance = np.random.default_rng(1)
    towns = chance.uniform([-170, -55], [170, 70], (2000, 2))
    positions = towns[chance.integers(len(towns), size=PLACES)] + chance.normal(0, 1, (PLACES, 2))
    coordinates = pa.ListArray.from_arrays(np.arange(0, 2 * PLACES + 1, 2, dtype=np.int32), positions.round(6).ravel())
    location = pa.StructArray.from_arrays([pa.repeat("Point", PLACES), coordinates], ["type", "coordinates"])
    ids = pa.array(np.arange(PLACES))
    return pa.table({"_id": ids, "name": ids.cast(pa.string()), "location": location})


def embeddings() -> pa.Table:
    items = np.random.default_rng(2).standard_normal(EMBEDDINGS * DIMENSIONS, np.float32)
    ids = pa.array(np.arange(EMBEDDINGS))
    vectors = pa.FixedSizeListArray.from_arrays(items, DIMENSIONS)
    return pa.table({"_id": ids, "title": ids.cast(pa.string()), "embedding": vectors})


def add_missing(folder: Path) -> None:
    for name, make in {"places": places, "embeddings": embeddings}.items():
        if not (folder / FILES[name]).exists():
            pyarrow.parquet.write_table(make(), folder / FILES[name], row_group_size=GROUP_ROWS)


def haversine(longitude: str, latitude: str) -> str:
    """SQL that grows with the distance. The peers need not turn it into metres."""
    across = f"pow(sin(radians({longitude} - {LONGITUDE}) / 2), 2)"
    along = f"pow(sin(radians({latitude} - {LATITUDE}) / 2), 2)"
    return f"{along} + {math.cos(math.radians(LATITUDE))} * cos(radians({latitude})) * {across}"


def polars_haversine() -> pl.Expr:
    longitude, latitude = (col("location").struct.field("coordinates").list.get(axis) for axis in (0, 1))
    across = ((longitude - LONGITUDE).radians() / 2).sin().pow(2)
    along = ((latitude - LATITUDE).radians() / 2).sin().pow(2)
    return along + math.cos(math.radians(LATITUDE)) * latitude.radians().cos() * across


def polars_cosine() -> pl.Expr:
    vector = pl.lit(VECTOR, pl.Array(pl.Float32, DIMENSIONS))
    return (col("embedding") * vector).arr.sum() / (col("embedding") * col("embedding")).arr.sum().sqrt()


PAIR = ("location.coordinates[1]", "location.coordinates[2]")

QUESTIONS = [
    Question(
        "nearest_places",
        "places",
        [
            {"$geoNear": {"near": {"type": "Point", "coordinates": [LONGITUDE, LATITUDE]}, "key": "location"}},
            {"$limit": 10},
            {"$project": {"name": 1}},
        ],
        duckdb=[f"SELECT _id, name FROM places ORDER BY {haversine(*PAIR)} LIMIT 10"],
        clickhouse=[
            f"SELECT _id, name FROM places ORDER BY {distance} LIMIT 10"
            for distance in (haversine(*PAIR), f"greatCircleAngle({', '.join(PAIR)}, {LONGITUDE}, {LATITUDE})")
        ],
        polars=[
            lambda scan: (
                scan("places").bottom_k(10, by=polars_haversine()).sort(polars_haversine()).select("_id", "name")
            ),
            lambda scan: scan("places").sort(polars_haversine()).head(10).select("_id", "name"),
        ],
    ),
    Question(
        "nearest_vectors",
        "embeddings",
        [
            {"$vectorSearch": {"path": "embedding", "queryVector": VECTOR, "limit": 10, "exact": True}},
            {"$project": {"title": 1}},
        ],
        flags=["--similarity", "cosine"],
        duckdb=[
            f"SELECT _id, title FROM embeddings ORDER BY {distance} LIMIT 10"
            for distance in (
                f"list_cosine_distance(embedding, {VECTOR}::FLOAT[])",
                f"array_cosine_distance(embedding::FLOAT[{DIMENSIONS}], {VECTOR}::FLOAT[{DIMENSIONS}])",
            )
        ],
        clickhouse=[
            f"SELECT _id, title FROM embeddings ORDER BY cosineDistance(embedding, {VECTOR}::Array(Float32)) LIMIT 10"
        ],
        polars=[
            lambda scan: (
                scan("embeddings")
                .select("_id", "title", score=polars_cosine())
                .sort("score", descending=True)
                .head(10)
                .drop("score")
            )
        ],
    ),
]

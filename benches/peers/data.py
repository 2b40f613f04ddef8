"""Write the benchmark's collections, each as BSON, JSON Lines and plain Parquet.

    data.py DIR [--scale 1.0] [--seed 1]

Scale 1 is 5M sales, 500k customers, 1M movies (twice) and 2M events: about 5 GB in all.
`movies_mixed` holds the same movies as real exports do: ratings that are ints, doubles or "",
years that are sometimes strings, absent fields, and several field orders. It has no plain Parquet.
"""

import argparse
import datetime as dt
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import bson
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Document = dict[str, Any]

GENRES = """Drama Comedy Romance Crime Thriller Action Adventure Documentary Horror Biography Family Mystery Fantasy
    Sci-Fi Animation History Music War Short Musical Sport Western""".split()
KINDS = "feed.like graph.follow feed.post feed.repost graph.block actor.profile graph.listitem feed.threadgate"
EVENTS = [f"app.bsky.{name}" for name in KINDS.split()]
EVENT_SHARES = [0.45, 0.35, 0.09, 0.06, 0.02, 0.015, 0.01, 0.005]


def tokens(rng: np.random.Generator, count: int, length: int, prefix: str = "") -> pa.Array:
    letters = rng.integers(97, 123, (count, length), dtype=np.uint8).view(f"S{length}").ravel()
    return pc.binary_join_element_wise(prefix, pa.array(letters.tolist(), pa.string()), "")


def phrases(rng: np.random.Generator, vocabulary: pa.Array, count: int, words: int) -> pa.Array:
    columns = [vocabulary.take(skewed(rng, len(vocabulary), count)) for _ in range(words)]
    return pc.binary_join_element_wise(*columns, " ")


def skewed(rng: np.random.Generator, size: int, count: int) -> np.ndarray:
    return (rng.random(count) ** 2 * size).astype(np.int64)


def pick(rng: np.random.Generator, names: list[str], count: int, shares: list[float] | None = None) -> pa.Array:
    return pa.array(names).take(rng.choice(len(names), count, p=shares))


def lists(rng: np.random.Generator, count: int, most: int, make_values: Callable[[np.ndarray], pa.Array]) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, most + 1, count))]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, make_values(offsets))


def dates(milliseconds: np.ndarray) -> pa.Array:
    return pa.array(milliseconds, pa.timestamp("ms", "UTC"))


def sales(rng: np.random.Generator, count: int, customers: int) -> pa.Table:
    return pa.table(
        {
            "_id": np.arange(count, dtype=np.int32),
            "date": dates(1_700_000_000_000 + np.cumsum(rng.integers(1, 12_000, count))),
            "region": pick(rng, ["north", "south", "east", "west", "central", "online"], count),
            "store": tokens(rng, 100, 6, "store-").take(rng.integers(0, 100, count)),
            "item": tokens(rng, 10_000, 10, "sku-").take(skewed(rng, 10_000, count)),
            "customer": rng.integers(0, customers, count, dtype=np.int32),
            "quantity": rng.integers(1, 20, count, dtype=np.int32),
            "amount": np.round(rng.lognormal(4, 1.2, count), 2),
        }
    )


def customers(rng: np.random.Generator, count: int) -> pa.Table:
    return pa.table(
        {
            "_id": rng.permutation(count).astype(np.int32),
            "name": tokens(rng, count, 14),
            "segment": pick(rng, [f"segment-{i:02}" for i in range(25)], count),
        }
    )


def movies(rng: np.random.Generator, count: int) -> pa.Table:
    words = pa.concat_arrays([tokens(rng, 4_000, length) for length in (3, 5, 7, 9)])
    people = phrases(rng, words, 100_000, 2)

    def genres(offsets: np.ndarray) -> pa.Array:
        first = np.repeat(skewed(rng, len(GENRES), count), np.diff(offsets))
        step = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
        return pa.array(GENRES).take((first + 3 * step) % len(GENRES))

    rating = np.round(np.clip(rng.normal(6.6, 1.1, count), 1, 10), 1)
    votes = (rng.pareto(1.1, count) * 50).clip(5, 2e6).astype(np.int32)
    return pa.table(
        {
            "_id": np.arange(count, dtype=np.int32),
            "title": phrases(rng, words, count, 3),
            "year": rng.integers(1920, 2026, count, dtype=np.int32),
            "rated": pick(rng, ["G", "PG", "PG-13", "R", "UNRATED"], count),
            "genres": lists(rng, count, 3, genres),
            "cast": lists(rng, count, 5, lambda o: people.take(skewed(rng, len(people), o[-1]))),
            "plot": phrases(rng, words, count, 24),
            "imdb": pa.StructArray.from_arrays([pa.array(rating), pa.array(votes)], ["rating", "votes"]),
        }
    )


def mixed(rng: np.random.Generator, documents: Iterator[Document]) -> Iterator[Document]:
    for movie in documents:
        chance = rng.random(4)
        imdb = movie["imdb"]
        if chance[0] < 0.005:
            imdb["rating"] = imdb["votes"] = ""
        elif chance[0] < 0.02:
            del imdb["rating"]
        elif imdb["rating"].is_integer():
            imdb["rating"] = int(imdb["rating"])
        if chance[1] < 0.002:
            movie["year"] = f"{movie['year']}-"
        if chance[2] < 0.3:
            del movie["rated"]
        if chance[3] < 0.4:
            moved = ("title", "genres", "year", "cast")[int(chance[3] * 10)]
            movie[moved] = movie.pop(moved)
        yield movie


def events(rng: np.random.Generator, count: int) -> pa.Table:
    users = tokens(rng, max(count // 5, 1), 24, "did:plc:")
    other = rng.random(count) < 0.01
    words = tokens(rng, 8_000, 6)
    collection = pick(rng, EVENTS, count, EVENT_SHARES)
    no_text = pa.scalar(None, pa.string())
    text = pc.if_else(pc.equal(collection, EVENTS[2]), phrases(rng, words, count, 16), no_text)
    subject = pa.StructArray.from_arrays(
        [tokens(rng, count, 48, "bafyrei"), tokens(rng, count, 40, "at://")], ["cid", "uri"]
    )
    record = pa.StructArray.from_arrays([collection, text, subject], ["type", "text", "subject"])
    operation = pick(rng, ["create", "delete", "update"], count, [0.96, 0.03, 0.01])
    commit = pa.StructArray.from_arrays(
        [tokens(rng, count, 13), operation, collection, tokens(rng, count, 13), record],
        ["rev", "operation", "collection", "rkey", "record"],
        mask=pa.array(other),
    )
    return pa.table(
        {
            "_id": np.arange(count, dtype=np.int32),
            "did": users.take(skewed(rng, len(users), count)),
            "time_us": 1_732_206_349_000_000 + np.cumsum(rng.integers(1, 80, count)) * 1000,
            "kind": pc.if_else(pa.array(other), "identity", "commit"),
            "commit": commit,
        }
    )


def without_nulls(document: Document) -> Document:
    return {k: without_nulls(v) if isinstance(v, dict) else v for k, v in document.items() if v is not None}


def rows(table: pa.Table) -> Iterator[Document]:
    for batch in table.to_batches(65_536):
        yield from batch.to_pylist()


def extended_json(value: dt.datetime) -> Document:
    return {"$date": value.isoformat(timespec="milliseconds").replace("+00:00", "Z")}


def write_parquet(table: pa.Table, path: Path) -> None:
    pq.write_table(table, path, row_group_size=122_880, compression="snappy")


def write_documents(stem: Path, documents: Iterator[Document]) -> None:
    options = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_APPEND_NEWLINE
    with open(stem.with_suffix(".bson"), "wb") as dump, open(stem.with_suffix(".jsonl"), "wb") as export:
        for document in documents:
            dump.write(bson.encode(document))
            export.write(orjson.dumps(document, default=extended_json, option=options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(args.seed)
    buyers = int(500_000 * args.scale)
    million = int(1_000_000 * args.scale)
    makers: dict[str, Callable[[], pa.Table]] = {
        "sales": lambda: sales(rng, 5 * million, buyers),
        "customers": lambda: customers(rng, buyers),
        "movies": lambda: movies(rng, million),
        "events": lambda: events(rng, 2 * million),
    }
    for name, make in makers.items():
        table = make()
        write_parquet(table, args.folder / f"{name}.parquet")
        write_documents(args.folder / name, map(without_nulls, rows(table)) if name == "events" else rows(table))
        if name == "movies":
            write_documents(args.folder / "movies_mixed", mixed(rng, rows(table)))
        print(name, table.num_rows, flush=True)


if __name__ == "__main__":
    main()

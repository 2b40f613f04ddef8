"""Adds what the everyday questions need to a folder that data.py wrote: orders, products, a CSV and a gzipped JSON.

There are two orders for each customer, and 50,000 products: about 730 MB in all at scale 1.
"""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from data import dates, lists, phrases, pick, skewed, tokens, write_parquet

COUNTRIES = "US DE GB FR IN BR JP CA AU ES IT NL SE PL MX".split()
TAGS = "gift sale fragile bulk digital import eco rush".split()
PRODUCTS = 50_000


def joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def orders(rng: np.random.Generator, count: int, customers: int) -> pa.Table:
    """Documents as an application keeps them: text ids, embedded line items, money as decimals."""

    def items(offsets: np.ndarray) -> pa.Array:
        size = offsets[-1]
        product = pa.array(skewed(rng, PRODUCTS, size).astype(np.int32))
        quantity = pa.array(rng.integers(1, 9, size, dtype=np.int32))
        price = pa.array(np.round(rng.lognormal(3, 1, size), 2))
        return pa.StructArray.from_arrays([product, quantity, price], ["product", "qty", "price"])

    def tags(offsets: np.ndarray) -> pa.Array:
        first = np.repeat(rng.integers(0, len(TAGS), count), np.diff(offsets))
        return pa.array(TAGS).take((first + 3 * np.arange(offsets[-1])) % len(TAGS))

    def some_of(values: pa.Array) -> pa.Array:
        return values.take(skewed(rng, len(values), count))

    def shipped(created: np.ndarray) -> pa.Array:
        seconds = pa.array(created // 1000 + rng.integers(3_600, 900_000, count), pa.timestamp("s"))
        return joined(pc.strftime(seconds, "%Y-%m-%dT%H:%M:%S"), "Z")

    words = tokens(rng, 5_000, 7)
    hosts = joined(tokens(rng, 2_000, 8), ".com")
    created = 1_640_000_000_000 + np.cumsum(rng.integers(1, 120_000, count))
    names = tokens(rng, customers, 9)
    customer = skewed(rng, customers, count)
    email = joined(pc.utf8_capitalize(names.take(customer)), "@", pc.utf8_capitalize(hosts.take(customer % len(hosts))))
    country = pick(rng, COUNTRIES, count)
    city = some_of(words)
    zip_code = pa.array(rng.integers(10_000, 99_999, count)).cast(pa.string())
    return pa.table(
        {
            "_id": tokens(rng, count, 24),
            "customer": customer.astype(np.int32),
            "email": email,
            "created": dates(created),
            "shipped": shipped(created),
            "status": pick(rng, ["paid", "shipped", "returned", "cancelled"], count, [0.3, 0.6, 0.04, 0.06]),
            "ship": pa.StructArray.from_arrays([country, city, zip_code], ["country", "city", "zip"]),
            "items": lists(rng, count, 6, items),
            "tags": lists(rng, count, 3, tags),
            "total": pa.array(np.round(rng.lognormal(4.5, 1, count), 2)).cast(pa.decimal128(12, 2)),
            "referrer": joined("https://www.", some_of(hosts), "/", tokens(rng, count, 12), "?q=", some_of(words)),
            "note": phrases(rng, words, count, 6),
        }
    )


def products(rng: np.random.Generator, count: int) -> pa.Table:
    return pa.table(
        {
            "_id": rng.permutation(count).astype(np.int32),
            "name": tokens(rng, count, 16),
            "category": pick(rng, [f"category-{i:02}" for i in range(40)], count),
            "cost": np.round(rng.lognormal(2.5, 1, count), 2),
        }
    )


def add_missing(folder: Path) -> None:
    """Writes the files that the folder lacks. Each gets its name only once it is whole."""
    for name in ["orders.parquet", "products.parquet", "sales.csv", "movies.json.gz"]:
        if (folder / name).exists():
            continue
        partial = folder / f"partial-{name}"
        stem = name.split(".")[0]
        if name.endswith(".parquet"):
            rng = np.random.default_rng(7)
            customers = pq.read_metadata(folder / "customers.parquet").num_rows
            tables = {"orders": orders(rng, 2 * customers, customers), "products": products(rng, PRODUCTS)}
            write_parquet(tables[stem], partial)
        else:
            duckdb.execute("COPY (FROM read_parquet($1)) TO $2", [str(folder / f"{stem}.parquet"), str(partial)])
        partial.rename(folder / name)

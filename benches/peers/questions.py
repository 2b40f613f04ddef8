"""The core questions: each as a pipeline, and as every peer would best ask it.

A peer may have several spellings; its fastest counts. All must give the same answer, scalar by scalar.
The five `events` questions are those of the public JSONBench, with tie-breakers added.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from polars import col


@dataclass
class Question:
    name: str
    collection: str
    pipeline: list[dict[str, Any]]
    duckdb: list[str] = field(default_factory=list)
    clickhouse: list[str] = field(default_factory=list)
    polars: list[Callable[[Callable[[str], pl.LazyFrame]], pl.LazyFrame]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)  # Of `aggrow run`.
    headline: bool = False  # $bottomN, $sort and $limit: what the project exists for.
    on_json: bool = False  # Also timed on the JSON Lines and BSON files.
    writes: str = ""  # The ending of the file that the answer goes to, if it goes to one.
    check: str = ""  # DuckDB's SQL that sums such a $file up, to compare it with the others.


def bottom_n(name: str, key: str, n: int, on_json: bool = False) -> Question:
    """The n cheapest sales per key, folded into a count and a checksum so that no engine can skip work."""
    ranked = f"SELECT _id FROM sales QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY amount, _id DESC) <= {n}"
    return Question(
        name,
        "sales",
        [
            {
                "$group": {
                    "_id": f"${key}",
                    "low": {"$bottomN": {"n": n, "sortBy": {"amount": -1, "_id": 1}, "output": "$_id"}},
                }
            },
            {"$group": {"_id": None, "n": {"$sum": {"$size": "$low"}}, "sum": {"$sum": {"$sum": "$low"}}}},
            {"$project": {"_id": 0}},
        ],
        duckdb=[
            f"SELECT count(*), sum(_id) FROM ({ranked})",
            f"SELECT sum(len(low)), sum(list_sum(low)) FROM (SELECT min_by(_id, (amount, -_id), {n}) low "
            f"FROM sales GROUP BY {key})",
        ],
        clickhouse=[
            "SELECT sum(length(low)), -sum(arraySum(x -> x.2, low)) "
            f"FROM (SELECT groupArraySorted({n})((amount, -_id)) low FROM sales GROUP BY {key})",
            f"SELECT count(), sum(_id) FROM (SELECT _id FROM sales ORDER BY amount, _id DESC LIMIT {n} BY {key})",
        ],
        polars=[
            lambda t: (
                t("sales")
                .group_by(key)
                .agg(col("_id").bottom_k_by(["amount", "_id"], k=n, reverse=[False, True]).cast(pl.Int64).alias("low"))
                .select(col("low").list.len().sum().alias("n"), col("low").list.sum().sum())
            ),
        ],
        headline=True,
        on_json=on_json,
    )


def both(sql: str) -> dict[str, Any]:
    return {"duckdb": [sql], "clickhouse": [sql]}


LOWEST_PER_GENRE: list[dict[str, Any]] = [
    {"$unwind": "$genres"},
    {"$match": {"imdb.rating": {"$exists": True}}},
    {
        "$group": {
            "_id": "$genres",
            "low": {
                "$bottomN": {"output": ["$title", "$imdb.rating"], "sortBy": {"imdb.rating": -1, "title": 1}, "n": 3}
            },
        }
    },
    {"$sort": {"_id": 1}},
    {"$limit": 5},
    {"$unwind": "$low"},
]
BEST_MOVIES: list[dict[str, Any]] = [
    {"$sort": {"imdb.rating": -1, "title": 1}},
    {"$project": {"_id": 0, "title": 1, "imdb.rating": 1}},
    {"$limit": 100},
]
RATING = col("imdb").struct.field("rating")

CREATED = {"kind": "commit", "commit.operation": "create"}
POSTS = {**CREATED, "commit.collection": "app.bsky.feed.post"}
FEED = ["app.bsky.feed.post", "app.bsky.feed.repost", "app.bsky.feed.like"]
WHEN = {"$toDate": {"$divide": ["$time_us", 1000]}}
CREATED_SQL = "kind = 'commit' AND commit.operation = 'create'"
POSTS_SQL = f"{CREATED_SQL} AND commit.collection = 'app.bsky.feed.post'"
EVENT = col("commit").struct.field("collection")
IS_CREATED = (col("kind") == "commit") & (col("commit").struct.field("operation") == "create")
IS_POST = IS_CREATED & (EVENT == "app.bsky.feed.post")

QUESTIONS = [
    bottom_n("bottom3_100_groups", "store", 3, on_json=True),
    bottom_n("bottom10_10k_groups", "item", 10),
    bottom_n("bottom3_500k_groups", "customer", 3),
    bottom_n("bottom1000_100_groups", "store", 1000),
    Question(
        "bottom3_mass_ties",
        "sales",
        [
            {
                "$group": {
                    "_id": "$store",
                    "low": {"$bottomN": {"n": 3, "sortBy": {"quantity": -1}, "output": "$quantity"}},
                }
            },
            {"$sort": {"_id": 1}},
        ],
        duckdb=["SELECT store, min(quantity, 3) FROM sales GROUP BY store ORDER BY store"],
        clickhouse=["SELECT store, groupArraySorted(3)(quantity) FROM sales GROUP BY store ORDER BY store"],
        polars=[lambda t: t("sales").group_by("store").agg(col("quantity").bottom_k(3)).sort("store")],
        headline=True,
    ),
    Question(
        "bottom3_per_genre",
        "movies",
        LOWEST_PER_GENRE,
        duckdb=[
            "SELECT * FROM (SELECT * FROM (SELECT unnest(genres) g, title, imdb.rating r FROM movies) "
            "QUALIFY row_number() OVER (PARTITION BY g ORDER BY r, title DESC) <= 3) "
            "ORDER BY g, r DESC, title LIMIT 15",
            "SELECT g, x.title, x.r "
            "FROM (SELECT g, unnest(max_by({'title': title, 'r': r}, (-r, title), 3)) x "
            "FROM (SELECT unnest(genres) g, title, imdb.rating r FROM movies) GROUP BY g) "
            "ORDER BY g, x.r DESC, x.title LIMIT 15",
        ],
        clickhouse=[
            "SELECT * FROM (SELECT arrayJoin(genres) g, title, imdb.rating r FROM movies "
            "ORDER BY r, title DESC LIMIT 3 BY g) ORDER BY g, r DESC, title LIMIT 15",
        ],
        polars=[
            lambda t: (
                t("movies")
                .select("genres", "title", RATING)
                .explode("genres")
                .group_by("genres")
                .agg(col("title", "rating").bottom_k_by(["rating", "title"], k=3, reverse=[False, True]))
                .explode("title", "rating")
                .sort(["genres", "rating", "title"], descending=[False, True, False])
                .head(15)
            ),
        ],
        headline=True,
        on_json=True,
    ),
    Question("bottom3_per_genre_mixed", "movies_mixed", LOWEST_PER_GENRE, headline=True, on_json=True),
    Question(
        "top10_whole_rows",
        "sales",
        [{"$sort": {"amount": -1, "_id": 1}}, {"$limit": 100}, {"$limit": 10}],
        **both("SELECT * FROM sales ORDER BY amount DESC, _id LIMIT 10"),
        polars=[lambda t: t("sales").sort(["amount", "_id"], descending=[True, False]).head(10)],
        headline=True,
    ),
    Question(
        "top10_rising_input",
        "sales",
        [{"$sort": {"date": -1}}, {"$limit": 10}, {"$project": {"amount": 1}}],
        **both("SELECT _id, amount FROM sales ORDER BY date DESC LIMIT 10"),
        polars=[lambda t: t("sales").sort("date", descending=True).head(10).select("_id", "amount")],
        headline=True,
    ),
    Question(
        "top100_nested_and_string",
        "movies",
        BEST_MOVIES,
        **both("SELECT title, imdb.rating FROM movies ORDER BY imdb.rating DESC, title LIMIT 100"),
        polars=[
            lambda t: t("movies").select("title", RATING).sort(["rating", "title"], descending=[True, False]).head(100)
        ],
        headline=True,
        on_json=True,
    ),
    Question("top100_mixed", "movies_mixed", BEST_MOVIES, headline=True, on_json=True),
    Question(
        "sort_deep_page",
        "sales",
        [
            {"$sort": {"item": 1, "amount": -1, "_id": 1}},
            {"$project": {"amount": 1}},
            {"$skip": 400_000},
            {"$limit": 5},
        ],
        **both("SELECT _id, amount FROM sales ORDER BY item, amount DESC, _id LIMIT 5 OFFSET 400000"),
        polars=[
            lambda t: (
                t("sales")
                .sort(["item", "amount", "_id"], descending=[False, True, False])
                .select("_id", "amount")
                .slice(400_000, 5)
            )
        ],
        headline=True,
    ),
    Question(
        "first10_matches",
        "sales",
        [{"$match": {"quantity": 19}}, {"$limit": 10}, {"$project": {"_id": 0, "quantity": 1}}],
        **both("SELECT quantity FROM sales WHERE quantity = 19 LIMIT 10"),
        polars=[lambda t: t("sales").filter(col("quantity") == 19).head(10).select("quantity")],
        on_json=True,
    ),
    Question(
        "rank_everything",
        "sales",
        [
            {
                "$setWindowFields": {
                    "sortBy": {"amount": 1, "_id": 1},
                    "output": {"rank": {"$sum": 1, "window": {"documents": ["unbounded", "current"]}}},
                }
            },
            {"$group": {"_id": None, "sum": {"$sum": {"$multiply": ["$rank", "$quantity"]}}}},
            {"$project": {"_id": 0}},
        ],
        **both(
            "SELECT sum(r * quantity) FROM (SELECT quantity, row_number() OVER (ORDER BY amount, _id) r FROM sales)"
        ),
        polars=[
            lambda t: (
                t("sales")
                .sort("amount", "_id")
                .with_row_index("r", 1)
                .select((col("r").cast(pl.Int64) * col("quantity")).sum())
            )
        ],
    ),
    Question(
        "filter_group_6",
        "sales",
        [
            {"$match": {"quantity": {"$gte": 5}, "amount": {"$lt": 500}}},
            {
                "$group": {
                    "_id": "$region",
                    "n": {"$sum": 1},
                    "total": {"$sum": {"$multiply": ["$amount", "$quantity"]}},
                    "mean": {"$avg": "$amount"},
                }
            },
            {"$sort": {"_id": 1}},
        ],
        **both(
            "SELECT region, count(*), sum(amount * quantity), avg(amount) FROM sales "
            "WHERE quantity >= 5 AND amount < 500 GROUP BY region ORDER BY region"
        ),
        polars=[
            lambda t: (
                t("sales")
                .filter((col("quantity") >= 5) & (col("amount") < 500))
                .group_by("region")
                .agg(pl.len(), (col("amount") * col("quantity")).sum().alias("total"), col("amount").mean())
                .sort("region")
            )
        ],
        on_json=True,
    ),
    Question(
        "group_500k_top10",
        "sales",
        [
            {"$group": {"_id": "$customer", "units": {"$sum": "$quantity"}}},
            {"$sort": {"units": -1, "_id": 1}},
            {"$limit": 10},
        ],
        **both(
            "SELECT customer, sum(quantity) units FROM sales GROUP BY customer ORDER BY units DESC, customer LIMIT 10"
        ),
        polars=[
            lambda t: (
                t("sales")
                .group_by("customer")
                .agg(col("quantity").sum())
                .sort(["quantity", "customer"], descending=[True, False])
                .head(10)
            )
        ],
    ),
    Question(
        "window_moving_sum",
        "sales",
        [
            {
                "$setWindowFields": {
                    "partitionBy": "$item",
                    "sortBy": {"_id": 1},
                    "output": {"recent": {"$sum": "$quantity", "window": {"documents": [-9, 0]}}},
                }
            },
            {"$group": {"_id": None, "sum": {"$sum": "$recent"}}},
            {"$project": {"_id": 0}},
        ],
        **both(
            "SELECT sum(recent) FROM (SELECT sum(quantity) OVER (PARTITION BY item "
            "ORDER BY _id ROWS BETWEEN 9 PRECEDING AND CURRENT ROW) recent FROM sales)"
        ),
        polars=[
            lambda t: t("sales").select(
                col("quantity").cast(pl.Int64).rolling_sum(10, min_samples=1).over("item", order_by="_id").sum()
            )
        ],
    ),
    Question(
        "lookup_group",
        "sales",
        [
            {"$match": {"region": "online"}},
            {"$lookup": {"from": "customers", "localField": "customer", "foreignField": "_id", "as": "buyer"}},
            {"$unwind": "$buyer"},
            {"$group": {"_id": "$buyer.segment", "units": {"$sum": "$quantity"}}},
            {"$sort": {"_id": 1}},
        ],
        **both(
            "SELECT segment, sum(quantity) FROM sales s JOIN customers c ON s.customer = c._id "
            "WHERE region = 'online' GROUP BY segment ORDER BY segment"
        ),
        polars=[
            lambda t: (
                t("sales")
                .filter(col("region") == "online")
                .join(t("customers"), left_on="customer", right_on="_id")
                .group_by("segment")
                .agg(col("quantity").sum())
                .sort("segment")
            )
        ],
    ),
    Question(
        "events_by_type",
        "events",
        [{"$group": {"_id": "$commit.collection", "count": {"$sum": 1}}}, {"$sort": {"count": -1, "_id": 1}}],
        duckdb=["SELECT commit.collection e, count(*) c FROM events GROUP BY e ORDER BY c DESC, e"],
        clickhouse=[
            "SELECT nullIf(e, ''), c FROM (SELECT commit.collection e, count() c FROM events GROUP BY e) "
            "ORDER BY c DESC, e"
        ],
        polars=[lambda t: t("events").group_by(EVENT).len().sort(["len", "collection"], descending=[True, False])],
        on_json=True,
    ),
    Question(
        "events_distinct_users",
        "events",
        [
            {"$match": CREATED},
            {"$group": {"_id": "$commit.collection", "count": {"$sum": 1}, "users": {"$addToSet": "$did"}}},
            {"$project": {"count": 1, "users": {"$size": "$users"}}},
            {"$sort": {"count": -1, "_id": 1}},
        ],
        **both(
            f"SELECT commit.collection e, count(*) c, count(DISTINCT did) FROM events WHERE {CREATED_SQL} "
            "GROUP BY e ORDER BY c DESC, e"
        ),
        polars=[
            lambda t: (
                t("events")
                .filter(IS_CREATED)
                .group_by(EVENT)
                .agg(pl.len(), col("did").n_unique())
                .sort(["len", "collection"], descending=[True, False])
            )
        ],
        on_json=True,
    ),
    Question(
        "events_by_hour",
        "events",
        [
            {"$match": {**CREATED, "commit.collection": {"$in": FEED}}},
            {"$project": {"_id": 0, "event": "$commit.collection", "hour": {"$hour": WHEN}}},
            {"$group": {"_id": {"event": "$event", "hour": "$hour"}, "count": {"$sum": 1}}},
            {"$sort": {"_id.hour": 1, "_id.event": 1}},
        ],
        duckdb=[
            "SELECT commit.collection e, hour(make_timestamp(time_us)) h, count(*) FROM events "
            f"WHERE {CREATED_SQL} AND e IN {tuple(FEED)} GROUP BY e, h ORDER BY h, e"
        ],
        clickhouse=[
            "SELECT commit.collection e, toHour(fromUnixTimestamp64Micro(time_us, 'UTC')) h, count() "
            f"FROM events WHERE {CREATED_SQL} AND e IN {tuple(FEED)} GROUP BY e, h ORDER BY h, e"
        ],
        polars=[
            lambda t: (
                t("events")
                .filter(IS_CREATED & EVENT.is_in(FEED))
                .group_by(EVENT, col("time_us").cast(pl.Datetime("us")).dt.hour())
                .len()
                .sort("time_us", "collection")
            )
        ],
    ),
    Question(
        "events_first_posters",
        "events",
        [
            {"$match": POSTS},
            {"$project": {"_id": 0, "user": "$did", "at": WHEN}},
            {"$group": {"_id": "$user", "first": {"$min": "$at"}}},
            {"$sort": {"first": 1, "_id": 1}},
            {"$limit": 3},
        ],
        **both(f"SELECT did, min(time_us) / 1000 f FROM events WHERE {POSTS_SQL} GROUP BY did ORDER BY f, did LIMIT 3"),
        polars=[
            lambda t: (
                t("events")
                .filter(IS_POST)
                .group_by("did")
                .agg(col("time_us").min() // 1000)
                .sort("time_us", "did")
                .head(3)
            )
        ],
        on_json=True,
    ),
    Question(
        "events_longest_active",
        "events",
        [
            {"$match": POSTS},
            {"$project": {"_id": 0, "user": "$did", "at": WHEN}},
            {"$group": {"_id": "$user", "first": {"$min": "$at"}, "last": {"$max": "$at"}}},
            {"$project": {"span": {"$dateDiff": {"startDate": "$first", "endDate": "$last", "unit": "millisecond"}}}},
            {"$sort": {"span": -1, "_id": 1}},
            {"$limit": 3},
        ],
        **both(
            f"SELECT did, (max(time_us) - min(time_us)) / 1000 s FROM events WHERE {POSTS_SQL} GROUP BY did "
            "ORDER BY s DESC, did LIMIT 3"
        ),
        polars=[
            lambda t: (
                t("events")
                .filter(IS_POST)
                .group_by("did")
                .agg((col("time_us").max() - col("time_us").min()) // 1000)
                .sort(["time_us", "did"], descending=[True, False])
                .head(3)
            )
        ],
    ),
]

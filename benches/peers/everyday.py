"""The everyday questions: text, dates, numbers, arrays, groups, joins, windows, other files and large answers.

Each is written as a user of MongoDB would write it, and as a user of each peer would. All are model-written.
"""

from collections.abc import Callable
from typing import Any

import polars as pl
from polars import col
from questions import Question, both

Stage = dict[str, Any]
Tables = Callable[[str], pl.LazyFrame]

# The file behind each name that a question reads.
FILES = {
    **{name: f"{name}.parquet" for name in ["sales", "customers", "movies", "events", "orders", "products"]},
    "sales_csv": "sales.csv",
    "movies_gzip": "movies.json.gz",
    "movies_jsonl": "movies.jsonl",
}

COUNT = {"$count": "n"}
N = {"n": {"$sum": 1}}
BY_ID = {"$sort": {"_id": 1}}
ITEM = pl.element().struct
COUNTRY = col("ship").struct.field("country")
WANTED_TAGS = ["gift", "bulk", "eco"]


def group(key: Any, **accumulators: Any) -> Stage:
    return {"$group": {"_id": key, **accumulators}}


def top(field: str) -> list[Stage]:
    return [{"$sort": {field: -1, "_id": 1}}, {"$limit": 10}]


def total(**sums: Any) -> list[Stage]:
    return [group(None, **N, **{name: {"$sum": value} for name, value in sums.items()}), {"$unset": "_id"}]


def lookup(collection: str, local: str, foreign: str) -> Stage:
    return {"$lookup": {"from": collection, "localField": local, "foreignField": foreign, "as": "found"}}


def window(output: dict[str, Any], **order: Any) -> Stage:
    return {"$setWindowFields": {**order, "output": output}}


def top_groups(frame: pl.LazyFrame, key: pl.Expr, value: pl.Expr) -> pl.LazyFrame:
    """The ten groups with the greatest value, as `top` orders them."""
    return frame.group_by(k=key).agg(v=value).sort("v", "k", descending=[True, False], nulls_last=True).head(10)


def all_groups(frame: pl.LazyFrame, key: pl.Expr, value: pl.Expr) -> pl.LazyFrame:
    return frame.group_by(k=key).agg(v=value).sort("k")


def line_items(t: Tables) -> pl.LazyFrame:
    return t("orders").select("items").explode("items").unnest("items")


def page_with_total(t: Tables) -> pl.LazyFrame:
    paid = t("orders").filter(col("status") == "paid")
    page = paid.sort("created", descending=True).slice(40, 20).select(pl.struct("_id", "email").implode())
    return paid.select(pl.len()).join(page, how="cross")


TEXT = [
    Question(
        "regex_contains",
        "movies",
        [{"$match": {"plot": {"$regex": "qua"}}}, COUNT],
        **both("SELECT count(*) FROM movies WHERE plot LIKE '%qua%'"),
        polars=[lambda t: t("movies").filter(col("plot").str.contains("qua", literal=True)).select(pl.len())],
    ),
    Question(
        "regex_any_case",
        "orders",
        [{"$match": {"email": {"$regex": "^a.*@b", "$options": "i"}}}, COUNT],
        duckdb=[
            "SELECT count(*) FROM orders WHERE regexp_matches(email, '^a.*@b', 'i')",
            "SELECT count(*) FROM orders WHERE email ILIKE 'a%@b%'",
        ],
        clickhouse=[
            "SELECT count() FROM orders WHERE match(email, '(?i)^a.*@b')",
            "SELECT count() FROM orders WHERE email ILIKE 'a%@b%'",
        ],
        polars=[lambda t: t("orders").filter(col("email").str.contains("(?i)^a.*@b")).select(pl.len())],
    ),
    Question(
        "email_domains",
        "orders",
        [group({"$toLower": {"$arrayElemAt": [{"$split": ["$email", "@"]}, 1]}}, **N), *top("n")],
        duckdb=[
            "SELECT lower(split_part(email, '@', 2)) k, count(*) n FROM orders GROUP BY k ORDER BY n DESC, k LIMIT 10"
        ],
        clickhouse=[
            "SELECT lower(splitByChar('@', email)[2]) k, count() n FROM orders GROUP BY k ORDER BY n DESC, k LIMIT 10"
        ],
        polars=[
            lambda t: top_groups(t("orders"), col("email").str.split("@").list.get(1).str.to_lowercase(), pl.len())
        ],
    ),
    Question(
        "concat_key",
        "sales",
        [group({"$concat": ["$store", "/", {"$toString": "$quantity"}]}, sum={"$sum": "$amount"}), *top("sum")],
        **both("SELECT store || '/' || quantity k, sum(amount) s FROM sales GROUP BY k ORDER BY s DESC, k LIMIT 10"),
        polars=[lambda t: top_groups(t("sales"), pl.concat_str("store", "quantity", separator="/"), pl.sum("amount"))],
    ),
    Question(
        "word_count",
        "orders",
        [{"$project": {"word": {"$split": ["$note", " "]}}}, {"$unwind": "$word"}, group("$word", **N), *top("n")],
        duckdb=[
            "SELECT k, count(*) n FROM (SELECT unnest(string_split(note, ' ')) k FROM orders) "
            "GROUP BY k ORDER BY n DESC, k LIMIT 10"
        ],
        clickhouse=[
            "SELECT arrayJoin(splitByChar(' ', note)) k, count() n FROM orders GROUP BY k ORDER BY n DESC, k LIMIT 10"
        ],
        polars=[
            lambda t: top_groups(t("orders").select(col("note").str.split(" ")).explode("note"), col("note"), pl.len())
        ],
    ),
]

DATES = [
    Question(
        "by_day_as_text",
        "sales",
        [group({"$dateToString": {"date": "$date", "format": "%Y-%m-%d"}}, sum={"$sum": "$amount"}), *top("sum")],
        duckdb=[
            "SELECT strftime(date::TIMESTAMP, '%Y-%m-%d') k, sum(amount) s FROM sales "
            "GROUP BY k ORDER BY s DESC, k LIMIT 10",
            "SELECT k::VARCHAR, s FROM (SELECT date::TIMESTAMP::DATE k, sum(amount) s FROM sales GROUP BY k) "
            "ORDER BY s DESC, k LIMIT 10",
        ],
        clickhouse=[
            "SELECT toString(k), s FROM (SELECT toDate(date) k, sum(amount) s FROM sales GROUP BY k) "
            "ORDER BY s DESC, k LIMIT 10"
        ],
        polars=[
            lambda t: top_groups(t("sales"), col("date").dt.date(), pl.sum("amount")).cast({"k": pl.String}),
        ],
    ),
    Question(
        "by_hour_in_a_zone",
        "orders",
        [group({"$hour": {"date": "$created", "timezone": "Europe/Berlin"}}, **N), BY_ID],
        duckdb=["SELECT hour(created AT TIME ZONE 'Europe/Berlin') k, count(*) FROM orders GROUP BY k ORDER BY k"],
        clickhouse=["SELECT toHour(created, 'Europe/Berlin') k, count() FROM orders GROUP BY k ORDER BY k"],
        polars=[
            lambda t: all_groups(t("orders"), col("created").dt.convert_time_zone("Europe/Berlin").dt.hour(), pl.len())
        ],
    ),
    Question(
        "dates_from_text",
        "orders",
        [group("$status", wait={"$avg": {"$subtract": [{"$toDate": "$shipped"}, "$created"]}}), BY_ID],
        duckdb=[
            "SELECT status, avg(epoch_ms(shipped::TIMESTAMP) - epoch_ms(created)) FROM orders "
            "GROUP BY status ORDER BY status"
        ],
        clickhouse=[
            f"SELECT status, avg(dateDiff('millisecond', created, {parsed})) FROM orders "
            "GROUP BY status ORDER BY status"
            for parsed in [
                "parseDateTime64BestEffort(shipped, 3, 'UTC')",
                "parseDateTime(shipped, '%Y-%m-%dT%H:%i:%SZ', 'UTC')",
            ]
        ],
        polars=[
            lambda t: all_groups(
                t("orders"),
                col("status"),
                (col("shipped").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="ms", time_zone="UTC") - col("created"))
                .dt.total_milliseconds()
                .mean(),
            )
        ],
    ),
]

PRICE_BAND = {
    "branches": [
        {"case": {"$lt": ["$amount", 20]}, "then": "low"},
        {"case": {"$lt": ["$amount", 200]}, "then": "middle"},
    ],
    "default": "high",
}
PRICE_BAND_SQL = "CASE WHEN amount < 20 THEN 'low' WHEN amount < 200 THEN 'middle' ELSE 'high' END"

NUMBERS = [
    Question(
        "switch_and_round",
        "sales",
        [
            group(
                {"$switch": PRICE_BAND}, sum={"$sum": {"$round": [{"$multiply": ["$amount", "$quantity", 1.19]}, 0]}}
            ),
            BY_ID,
        ],
        duckdb=[
            f"SELECT {PRICE_BAND_SQL} k, sum(round_even(amount * quantity * 1.19::DOUBLE, 0)) FROM sales "
            "GROUP BY k ORDER BY k"
        ],
        clickhouse=[
            f"SELECT {PRICE_BAND_SQL} k, sum(round(amount * quantity * 1.19)) FROM sales GROUP BY k ORDER BY k"
        ],
        polars=[
            lambda t: all_groups(
                t("sales"),
                pl.when(col("amount") < 20)
                .then(pl.lit("low"))
                .when(col("amount") < 200)
                .then(pl.lit("middle"))
                .otherwise(pl.lit("high")),
                (col("amount") * col("quantity") * 1.19).round(0, "half_to_even").sum(),
            )
        ],
    ),
    Question(
        "spread_by_item",
        "sales",
        [group("$item", sd={"$stdDevSamp": "$amount"}), *top("sd")],
        **both("SELECT item, stddev_samp(amount) s FROM sales GROUP BY item ORDER BY s DESC, item LIMIT 10"),
        polars=[lambda t: top_groups(t("sales"), col("item"), col("amount").std())],
    ),
    # aggrow's median is exact whatever the method, so the peers give their exact ones too.
    Question(
        "median_by_store",
        "sales",
        [group("$store", m={"$median": {"input": "$amount", "method": "approximate"}}), BY_ID],
        duckdb=["SELECT store, quantile_disc(amount, 0.5) FROM sales GROUP BY store ORDER BY store"],
        clickhouse=["SELECT store, quantileExactLow(0.5)(amount) FROM sales GROUP BY store ORDER BY store"],
        polars=[lambda t: all_groups(t("sales"), col("store"), col("amount").quantile(0.5, "lower"))],
    ),
    Question(
        "decimal_money",
        "orders",
        [
            {"$match": {"total": {"$gt": 20}}},
            group("$ship.country", sum={"$sum": "$total"}, most={"$max": "$total"}),
            BY_ID,
        ],
        **both("SELECT ship.country k, sum(total), max(total) FROM orders WHERE total > 20 GROUP BY k ORDER BY k"),
        polars=[
            lambda t: (
                t("orders")
                .filter(col("total") > 20)
                .group_by(COUNTRY)
                .agg(sum=pl.sum("total"), most=pl.max("total"))
                .sort("country")
            )
        ],
    ),
]

ARRAYS = [
    Question(
        "best_products",
        "orders",
        [
            {"$unwind": "$items"},
            group("$items.product", sum={"$sum": {"$multiply": ["$items.qty", "$items.price"]}}),
            *top("sum"),
        ],
        duckdb=[
            "SELECT i.product k, sum(i.qty * i.price) s FROM (SELECT unnest(items) i FROM orders) "
            "GROUP BY k ORDER BY s DESC, k LIMIT 10"
        ],
        clickhouse=[
            "SELECT i.product k, sum(i.qty * i.price) s FROM orders ARRAY JOIN items AS i "
            "GROUP BY k ORDER BY s DESC, k LIMIT 10"
        ],
        polars=[lambda t: top_groups(line_items(t), col("product"), (col("qty") * col("price")).sum())],
    ),
    Question(
        "map_over_items",
        "orders",
        [
            {
                "$set": {
                    "value": {
                        "$sum": {"$map": {"input": "$items", "in": {"$multiply": ["$$this.qty", "$$this.price"]}}}
                    }
                }
            },
            group("$status", mean={"$avg": "$value"}),
            BY_ID,
        ],
        duckdb=[
            "SELECT status, avg(list_sum([i.qty * i.price FOR i IN items])) FROM orders GROUP BY status ORDER BY status"
        ],
        clickhouse=[
            "SELECT status, avg(arraySum(i -> i.qty * i.price, items)) FROM orders GROUP BY status ORDER BY status"
        ],
        polars=[
            lambda t: all_groups(
                t("orders").with_columns(value=col("items").list.eval(ITEM["qty"] * ITEM["price"]).list.sum()),
                col("status"),
                pl.mean("value"),
            )
        ],
    ),
    Question(
        "elem_match",
        "orders",
        [{"$match": {"items": {"$elemMatch": {"qty": {"$gte": 7}, "price": {"$gt": 100}}}}}, COUNT],
        duckdb=["SELECT count(*) FROM orders WHERE len([i FOR i IN items IF i.qty >= 7 AND i.price > 100]) > 0"],
        clickhouse=["SELECT count() FROM orders WHERE arrayExists(i -> i.qty >= 7 AND i.price > 100, items)"],
        polars=[
            lambda t: t("orders").select(
                col("items").list.eval((ITEM["qty"] >= 7) & (ITEM["price"] > 100)).list.any().sum()
            )
        ],
    ),
    Question(
        "shared_tags",
        "orders",
        [group({"$size": {"$setIntersection": ["$tags", WANTED_TAGS]}}, **N), BY_ID],
        duckdb=[f"SELECT len(list_intersect(tags, {WANTED_TAGS})) k, count(*) FROM orders GROUP BY k ORDER BY k"],
        clickhouse=[
            f"SELECT {shared} k, count() FROM orders GROUP BY k ORDER BY k"
            for shared in [
                f"length(arrayIntersect(tags, {WANTED_TAGS}))",
                " + ".join(f"has(tags, '{tag}')" for tag in WANTED_TAGS),
            ]
        ],
        polars=[
            lambda t: all_groups(t("orders"), col("tags").list.set_intersection(WANTED_TAGS).list.len(), pl.len()),
            lambda t: all_groups(t("orders"), pl.sum_horizontal(map(col("tags").list.contains, WANTED_TAGS)), pl.len()),
        ],
    ),
]

GROUPS = [
    Question(
        "count_all",
        "sales",
        [COUNT],
        **both("SELECT count(*) FROM sales"),
        polars=[lambda t: t("sales").select(pl.len())],
    ),
    Question(
        "find_duplicates",
        "sales",
        [group({"customer": "$customer", "item": "$item"}, **N), {"$match": {"n": {"$gt": 1}}}, COUNT],
        **both("SELECT count(*) FROM (SELECT 1 FROM sales GROUP BY customer, item HAVING count(*) > 1)"),
        polars=[lambda t: t("sales").group_by("customer", "item").len().select((col("len") > 1).sum())],
    ),
    Question(
        "group_by_long_text",
        "events",
        [group("$commit.record.subject.cid", **N), *top("n")],
        duckdb=["SELECT commit.record.subject.cid k, count(*) n FROM events GROUP BY k ORDER BY n DESC, k LIMIT 10"],
        clickhouse=[
            "SELECT nullIf(k, ''), n FROM (SELECT commit.record.subject.cid k, count() n FROM events "
            "GROUP BY k ORDER BY n DESC, k LIMIT 10)"
        ],
        polars=[
            lambda t: top_groups(t("events"), col("commit").struct["record"].struct["subject"].struct["cid"], pl.len())
        ],
    ),
    Question(
        "group_by_three_keys",
        "events",
        [
            group({"did": "$did", "kind": "$kind", "s": {"$mod": ["$time_us", 7]}}, **N, first={"$min": "$_id"}),
            {"$sort": {"n": -1, "first": 1}},
            {"$limit": 10},
        ],
        **both(
            "SELECT did, kind, time_us % 7 s, count(*) n, min(_id) f FROM events "
            "GROUP BY did, kind, s ORDER BY n DESC, f LIMIT 10"
        ),
        polars=[
            lambda t: (
                t("events")
                .group_by("did", "kind", col("time_us") % 7)
                .agg(pl.len(), pl.min("_id"))
                .sort("len", "_id", descending=[True, False])
                .head(10)
            )
        ],
    ),
    Question(
        "thirty_sums",
        "sales",
        total(**{f"s{i}": {"$multiply": ["$amount", {"$add": ["$quantity", i]}]} for i in range(30)}),
        **both(f"SELECT count(*), {', '.join(f'sum(amount * (quantity + {i}))' for i in range(30))} FROM sales"),
        polars=[
            lambda t: t("sales").select(
                pl.len(), **{f"s{i}": (col("amount") * (col("quantity") + i)).sum() for i in range(30)}
            )
        ],
    ),
    Question(
        "latest_per_customer",
        "orders",
        [
            {"$sort": {"created": -1}},
            group("$customer", last={"$first": "$$ROOT"}),
            {"$replaceWith": "$last"},
            group("$status", **N),
            BY_ID,
        ],
        **both(
            "SELECT k, count(*) FROM (SELECT argMax(status, created) k FROM orders GROUP BY customer) "
            "GROUP BY k ORDER BY k"
        ),
        polars=[
            lambda t: all_groups(
                t("orders").group_by("customer").agg(col("status").max_by("created")), col("status"), pl.len()
            ),
            lambda t: all_groups(t("orders").sort("created").unique("customer", keep="last"), col("status"), pl.len()),
        ],
    ),
    Question(
        "distinct_by_set",
        "sales",
        [group("$store", buyers={"$addToSet": "$customer"}), {"$project": {"n": {"$size": "$buyers"}}}, *top("n")],
        **both("SELECT store, count(DISTINCT customer) n FROM sales GROUP BY store ORDER BY n DESC, store LIMIT 10"),
        polars=[lambda t: top_groups(t("sales"), col("store"), col("customer").n_unique())],
    ),
    Question(
        "page_with_total",
        "orders",
        [
            {"$match": {"status": "paid"}},
            {
                "$facet": {
                    "total": [COUNT],
                    "page": [{"$sort": {"created": -1}}, {"$skip": 40}, {"$limit": 20}, {"$project": {"email": 1}}],
                }
            },
        ],
        duckdb=[
            "SELECT (SELECT count(*) FROM orders WHERE status = 'paid'), "
            "(SELECT list([_id, email] ORDER BY created DESC) FROM "
            "(SELECT _id, email, created FROM orders WHERE status = 'paid' ORDER BY created DESC LIMIT 20 OFFSET 40))"
        ],
        clickhouse=[
            "SELECT (SELECT count() FROM orders WHERE status = 'paid'), (SELECT groupArray([_id, email]) FROM "
            "(SELECT _id, email FROM orders WHERE status = 'paid' ORDER BY created DESC LIMIT 20 OFFSET 40))"
        ],
        polars=[page_with_total],
    ),
]

JOINS = [
    Question(
        "join_then_filter",
        "sales",
        [
            lookup("customers", "customer", "_id"),
            {"$unwind": "$found"},
            {"$match": {"found.name": {"$gte": "zz"}}},
            *total(sum="$amount"),
        ],
        **both("SELECT count(*), sum(amount) FROM sales s JOIN customers c ON s.customer = c._id WHERE name >= 'zz'"),
        polars=[
            lambda t: (
                t("sales")
                .join(t("customers"), left_on="customer", right_on="_id")
                .filter(col("name") >= "zz")
                .select(pl.len(), pl.sum("amount"))
            )
        ],
    ),
    Question(
        "never_ordered",
        "customers",
        [lookup("orders", "_id", "customer"), {"$match": {"found": {"$size": 0}}}, COUNT],
        duckdb=["SELECT count(*) FROM customers c WHERE NOT EXISTS (FROM orders WHERE customer = c._id)"],
        clickhouse=[
            "SELECT count() FROM customers WHERE _id NOT IN (SELECT customer FROM orders)",
            "SELECT count() FROM customers c LEFT ANTI JOIN orders o ON c._id = o.customer",
        ],
        polars=[
            lambda t: t("customers").join(t("orders"), left_on="_id", right_on="customer", how="anti").select(pl.len())
        ],
    ),
    Question(
        "few_into_many",
        "customers",
        [
            {"$match": {"name": {"$gte": "zzy"}}},
            lookup("sales", "_id", "customer"),
            {"$project": {"spent": {"$sum": "$found.amount"}}},
            *top("spent"),
        ],
        **both(
            "SELECT customer, sum(amount) spent FROM sales s JOIN customers c ON s.customer = c._id "
            "WHERE name >= 'zzy' GROUP BY customer ORDER BY spent DESC, customer LIMIT 10"
        ),
        polars=[
            lambda t: top_groups(
                t("sales").join(t("customers").filter(col("name") >= "zzy"), left_on="customer", right_on="_id"),
                col("customer"),
                pl.sum("amount"),
            )
        ],
    ),
    Question(
        "margin_by_category",
        "orders",
        [
            {"$unwind": "$items"},
            lookup("products", "items.product", "_id"),
            {"$set": {"product": {"$first": "$found"}}},
            group(
                "$product.category",
                margin={"$sum": {"$multiply": ["$items.qty", {"$subtract": ["$items.price", "$product.cost"]}]}},
            ),
            BY_ID,
        ],
        duckdb=[
            "SELECT category, sum(i.qty * (i.price - cost)) FROM (SELECT unnest(items) i FROM orders) "
            "JOIN products p ON i.product = p._id GROUP BY category ORDER BY category"
        ],
        clickhouse=[
            "SELECT category, sum(qty * (price - cost)) FROM "
            "(SELECT i.product product, i.qty qty, i.price price FROM orders ARRAY JOIN items AS i) o "
            "JOIN products p ON o.product = p._id GROUP BY category ORDER BY category"
        ],
        polars=[
            lambda t: all_groups(
                line_items(t).join(t("products"), left_on="product", right_on="_id"),
                col("category"),
                (col("qty") * (col("price") - col("cost"))).sum(),
            )
        ],
    ),
]

LAST_51_SQL = "OVER (PARTITION BY ship.country ORDER BY created ROWS 50 PRECEDING)"

WINDOWS = [
    Question(
        "running_total",
        "sales",
        [
            window(
                {"sofar": {"$sum": "$amount", "window": {"documents": ["unbounded", "current"]}}}, sortBy={"_id": 1}
            ),
            *total(sum="$sofar"),
        ],
        **both(
            "SELECT count(*), sum(s) "
            "FROM (SELECT sum(amount) OVER (ORDER BY _id ROWS UNBOUNDED PRECEDING) s FROM sales)"
        ),
        polars=[lambda t: t("sales").sort("_id").select(pl.len(), col("amount").cum_sum().sum())],
    ),
    Question(
        "time_between_sales",
        "sales",
        [
            window({"before": {"$shift": {"output": "$date", "by": -1}}}, partitionBy="$customer", sortBy={"date": 1}),
            *total(sum={"$subtract": ["$date", "$before"]}),
        ],
        duckdb=[
            "SELECT count(*), sum(d) FROM "
            "(SELECT epoch_ms(date) - lag(epoch_ms(date)) OVER (PARTITION BY customer ORDER BY date) d FROM sales)"
        ],
        clickhouse=[
            "SELECT count(), sum(d) FROM (SELECT ms - lagInFrame(ms, 1, ms) OVER (PARTITION BY customer ORDER BY ms) d "
            "FROM (SELECT customer, toUnixTimestamp64Milli(date) ms FROM sales))"
        ],
        polars=[
            lambda t: t("sales").select(
                pl.len(), col("date").dt.epoch("ms").diff().over("customer", order_by="date").sum()
            ),
            lambda t: (
                t("sales").sort("date").select(pl.len(), col("date").dt.epoch("ms").diff().over("customer").sum())
            ),
        ],
    ),
    Question(
        "bottom3_in_a_window",
        "orders",
        [
            window(
                {
                    "low": {
                        "$bottomN": {"n": 3, "sortBy": {"customer": -1}, "output": "$customer"},
                        "window": {"documents": [-50, 0]},
                    }
                },
                partitionBy="$ship.country",
                sortBy={"created": 1},
            ),
            *total(sum={"$sum": "$low"}),
        ],
        duckdb=[f"SELECT count(*), sum(list_sum(low)) FROM (SELECT min(customer, 3) {LAST_51_SQL} low FROM orders)"],
        # groupArraySorted gives wrong answers as a window function.
        clickhouse=[
            "SELECT count(), sum(arraySum(arraySlice(arraySort(recent), 1, 3))) "
            f"FROM (SELECT groupArray(customer) {LAST_51_SQL} recent FROM orders)"
        ],
        polars=[
            lambda t: (
                t("orders")
                .select(COUNTRY, "created", "customer")
                .sort("country", "created")
                .with_row_index()
                .rolling("index", period="51i", group_by="country")
                .agg(col("customer").bottom_k(3))
                .select(pl.len(), col("customer").list.sum().cast(pl.Int64).sum())
            )
        ],
    ),
]

OTHER_FILES = [
    Question(
        "read_csv",
        "sales_csv",
        [group("$region", sum={"$sum": "$amount"}), BY_ID],
        **both("SELECT region, sum(amount) FROM sales_csv GROUP BY region ORDER BY region"),
        polars=[lambda t: all_groups(t("sales_csv"), col("region"), pl.sum("amount"))],
    ),
    Question(
        "read_gzip",
        "movies_gzip",
        [group("$rated", mean={"$avg": "$imdb.rating"}), BY_ID],
        **both("SELECT rated, avg(imdb.rating) FROM movies_gzip GROUP BY rated ORDER BY rated"),
        polars=[lambda t: all_groups(t("movies_gzip"), col("rated"), col("imdb").struct["rating"].mean())],
    ),
]

LARGE_ANSWERS = [
    Question(
        "json_to_parquet",
        "movies_jsonl",
        [],
        **both("SELECT * FROM movies_jsonl"),
        polars=[lambda t: t("movies_jsonl")],
        writes="parquet",
        check="SELECT count(*), sum(imdb.votes), max(plot) FROM read_parquet($file)",
    ),
    Question(
        "export_csv",
        "sales",
        [{"$match": {"region": "north"}}],
        **both("SELECT * FROM sales WHERE region = 'north'"),
        polars=[lambda t: t("sales").filter(col("region") == "north")],
        writes="csv",
        check="SELECT count(*), sum(amount), max(item) FROM read_csv($file)",
    ),
    Question(
        "export_sorted_parquet",
        "orders",
        [{"$sort": {"customer": 1, "created": 1}}],
        **both("SELECT * FROM orders ORDER BY customer, created"),
        polars=[lambda t: t("orders").sort("customer", "created")],
        writes="parquet",
        check="SELECT sum(total), sum(len(items)), sum(file_row_number * customer) "
        "FROM read_parquet($file, file_row_number = true)",
    ),
]

QUESTIONS = [*TEXT, *DATES, *NUMBERS, *ARRAYS, *GROUPS, *JOINS, *WINDOWS, *OTHER_FILES, *LARGE_ANSWERS]

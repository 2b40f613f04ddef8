"""Times aggrow beside its peers on the same files, in one run, and checks that their answers agree.

aggrow is timed as a whole process. DuckDB, ClickHouse and Polars are timed inside this one, each in its fastest
spelling. MongoDB is timed warm, its load not counted. With `--format memory` all are called from Python, on one Arrow
table.
"""

import argparse
import datetime as dt
import math
import re
import statistics
import sys
import time
from decimal import Decimal
from pathlib import Path
from typing import Any

import chart
import engines
from engines import Ask
from questions import QUESTIONS, Question

PEERS = ["duckdb", "clickhouse", "polars"]
ENGINES = ["mongodb", *PEERS, "aggrow"]
# What takes this many seconds is timed only once.
SLOW = 2


def scalars(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [scalar for item in value for scalar in scalars(item)]
    if isinstance(value, dt.datetime):
        return [round(value.replace(tzinfo=value.tzinfo or dt.UTC).timestamp() * 1000)]
    return [float(value) if isinstance(value, Decimal) else value]


def same(left: Any, right: Any) -> bool:
    if isinstance(left, float) and isinstance(right, int | float):
        return math.isclose(left, right, rel_tol=1e-11)
    return bool(left == right)


def timed(ask: Ask, spelling: Any, runs: int) -> tuple[float, list[Any]]:
    """The median seconds after one warm-up, and the scalars of the answer."""
    seconds: list[float] = []
    while len(seconds) <= (1 if seconds and seconds[0] > SLOW else runs):
        start = time.perf_counter()
        answer = ask(spelling)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), scalars(answer)


def race(question: Question, asks: dict[str, Ask], runs: int) -> tuple[dict[str, float], list[str]]:
    """Seconds for each engine that can be asked, and those whose answer is not aggrow's."""
    seconds: dict[str, float] = {}
    answers = []
    for engine, ask in asks.items():
        for spelling in getattr(question, engine) if engine in PEERS else [question]:
            took, answer = timed(ask, spelling, runs)
            seconds[engine] = min(took, seconds.get(engine, math.inf))
            answers.append((engine, answer))
    own = answers[-1][1]
    return seconds, [name for name, other in answers if len(other) != len(own) or not all(map(same, other, own))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="what data.py wrote")
    parser.add_argument("--aggrow", type=Path, required=True)
    parser.add_argument("--format", choices=["parquet", "jsonl", "bson", "memory"], default="parquet")
    parser.add_argument("--mongodb", metavar="URI", help="a release build, which adds twenty minutes")
    parser.add_argument("--only", metavar="REGEX", default="", help="the questions whose names match")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draws the lead over the best peer")
    args = parser.parse_args()

    if args.format == "memory":
        asks = engines.in_memory(args.folder)
        questions = [question for question in QUESTIONS if question.headline and question.collection == "sales"]
        print(f"A call on 100 dicts: {timed(engines.small_call(), questions[0], 1000)[0] * 1000:.2f} ms")
    else:
        asks = engines.file_peers(args.folder, args.format)
        if args.mongodb:
            asks["mongodb"] = engines.mongodb(args.mongodb, args.folder)
        asks["aggrow"] = engines.aggrow(args.aggrow, args.folder, args.format)
        questions = [question for question in QUESTIONS if args.format == "parquet" or question.on_json]
    columns = [engine for engine in ENGINES if engine in asks]
    print(f"| ms, {args.format} | {' | '.join(columns)} | lead |\n|---|{'--:|' * (len(columns) + 1)}")
    leads: dict[str, dict[str, float]] = {"$bottomN and top-k": {}, "other questions": {}}
    over_mongodb = []
    failed = False
    for question in questions:
        if not re.search(args.only, question.name):
            continue
        seconds, differing = race(question, asks, args.runs)
        cells = [f"{seconds[engine] * 1000:,.0f}" if engine in seconds else "" for engine in columns]
        lead = min((seconds[peer] for peer in PEERS if peer in seconds), default=0) / seconds["aggrow"]
        if lead:
            leads["$bottomN and top-k" if question.headline else "other questions"][question.name] = lead
        if "mongodb" in seconds:
            over_mongodb.append(seconds["mongodb"] / seconds["aggrow"])
        print(f"| {question.name} | {' | '.join(cells)} | {f'{lead:.2f}x' if lead else ''} |", flush=True)
        if differing:
            failed = True
            print(f"{question.name}: the answer differs from that of {', '.join(differing)}", file=sys.stderr)
    for name, ratios in [*((name, list(own.values())) for name, own in leads.items()), ("MongoDB", over_mongodb)]:
        if ratios:
            print(f"{name}: {statistics.geometric_mean(ratios):.2f}x as a geometric mean, {min(ratios):.2f}x at least")
    if args.chart:
        chart.draw(leads, args.chart)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

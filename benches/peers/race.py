"""Times aggrow beside its peers on the same files, in one run, and checks that their answers agree.

aggrow is timed as a whole process. DuckDB, ClickHouse and Polars are timed inside this one, each in its fastest
spelling. MongoDB is timed warm, its load not counted. With `--format memory` all are called from Python, on one Arrow
table.

The core suite is in questions.py. The others are in everyday.py and nearest.py, and add their files to the folder if
they are missing.
"""

import argparse
import datetime as dt
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import bson
import duckdb
import engines
import everyday
import everyday_data
import nearest
import report
from engines import Engine
from questions import QUESTIONS, Question
from report import ENGINES, PEERS, Seconds

# What takes this many seconds is timed only once.
SLOW = 2
# How far two doubles may differ, as a share. The everyday suite has sums of millions of them, added in any order.
TOLERANCES = {"core": 1e-11, "everyday": 1e-9, "nearest": 0}


def scalars(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [scalar for item in value for scalar in scalars(item)]
    if isinstance(value, dt.datetime):
        return [round(value.replace(tzinfo=value.tzinfo or dt.UTC).timestamp() * 1000)]
    if isinstance(value, bson.Decimal128):
        value = value.to_decimal()
    return [float(value) if isinstance(value, Decimal) else value]


def same(left: Any, right: Any, tolerance: float) -> bool:
    if isinstance(left, float) and isinstance(right, int | float):
        return math.isclose(left, right, rel_tol=tolerance)
    return bool(left == right)


def agree(left: list[Any], right: list[Any], tolerance: float) -> bool:
    return len(left) == len(right) and all(map(partial(same, tolerance=tolerance), left, right))


def timed(call: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """The median seconds after one warm-up, and the last result."""
    seconds: list[float] = []
    while len(seconds) <= (1 if seconds and seconds[0] > SLOW else runs):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


def timed_answer(question: Question, engine: Engine, spelling: Any, runs: int) -> tuple[float, Any]:
    """An answer that goes to a file is timed until the file is finished, and then summed up."""
    if not question.writes:
        return timed(partial(engine.ask, spelling), runs)
    assert engine.write is not None
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch) / f"answer.{question.writes}"
        took, _ = timed(partial(engine.write, spelling, target), runs)
        return took, duckdb.connect().execute(question.check, {"file": str(target)}).fetchall()


def race(question: Question, field: dict[str, Engine], runs: int, tolerance: float) -> tuple[Seconds, list[str]]:
    """Seconds for each engine that can be asked, and those whose answer is not aggrow's."""
    seconds: Seconds = {}
    answers = []
    for name, engine in field.items():
        for spelling in getattr(question, name) if name in PEERS else [question]:
            took, answer = timed_answer(question, engine, spelling, runs)
            seconds[name] = min(took, seconds.get(name, math.inf))
            answers.append((name, scalars(answer)))
    own = answers[-1][1]
    return seconds, [name for name, other in answers if not agree(other, own, tolerance)]


def core_suite(args: argparse.Namespace) -> tuple[dict[str, Engine], list[Question]]:
    if args.format == "memory":
        field = engines.in_memory(args.folder)
        questions = [question for question in QUESTIONS if question.headline and question.collection == "sales"]
        took, _ = timed(partial(engines.small_call(), questions[0]), 1000)
        print(f"A call on 100 dicts: {took * 1000:.2f} ms")
        return field, questions
    files = {name: args.folder / f"{name}.{args.format}" for name in engines.PLAIN}
    mixed = args.folder / f"movies_mixed.{args.format}"
    if args.format == "parquet":
        # The mixed collection has no Parquet but the one that aggrow writes.
        mixed.unlink(missing_ok=True)
        subprocess.run([args.aggrow, "convert", mixed.with_suffix(".bson"), mixed], check=True)
    field = {} if args.format == "bson" else engines.file_peers(files)
    if args.mongodb:
        field["mongodb"] = engines.mongodb(args.mongodb, args.folder)
    field["aggrow"] = engines.aggrow(args.aggrow, {**files, "movies_mixed": mixed})
    return field, [question for question in QUESTIONS if args.format == "parquet" or question.on_json]


def everyday_suite(args: argparse.Namespace) -> tuple[dict[str, Engine], list[Question]]:
    everyday_data.add_missing(args.folder)
    files = {name: args.folder / file for name, file in everyday.FILES.items()}
    return {**engines.file_peers(files), "aggrow": engines.aggrow(args.aggrow, files)}, everyday.QUESTIONS


def nearest_suite(args: argparse.Namespace) -> tuple[dict[str, Engine], list[Question]]:
    nearest.add_missing(args.folder)
    files = {name: args.folder / file for name, file in nearest.FILES.items()}
    return {**engines.file_peers(files), "aggrow": engines.aggrow(args.aggrow, files)}, nearest.QUESTIONS


SUITES = {"core": core_suite, "everyday": everyday_suite, "nearest": nearest_suite}


def family(question: Question, suite: str) -> str:
    if suite != "core":
        return f"{suite} questions"
    return "$bottomN and top-k" if question.headline else "other questions"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="what data.py wrote")
    parser.add_argument("--aggrow", type=Path, required=True)
    parser.add_argument("--suite", choices=SUITES, default="core")
    parser.add_argument("--format", choices=["parquet", "jsonl", "bson", "memory"], default="parquet")
    parser.add_argument("--mongodb", metavar="URI", help="a release build, which adds twenty minutes")
    parser.add_argument("--only", metavar="REGEX", default="", help="the questions whose names match")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draws the lead over the best peer")
    args = parser.parse_args()
    if args.suite != "core" and (args.format != "parquet" or args.mongodb):
        parser.error("each question of that suite names its own file, so --format and --mongodb do not apply")

    field, questions = SUITES[args.suite](args)
    columns = [name for name in ENGINES if name in field]
    report.print_head(args.format if args.suite == "core" else args.suite, columns)
    families: dict[str, dict[str, Seconds]] = {}
    failed = False
    for question in questions:
        if not re.search(args.only, question.name):
            continue
        seconds, differing = race(question, field, args.runs, TOLERANCES[args.suite])
        families.setdefault(family(question, args.suite), {})[question.name] = seconds
        report.print_row(question.name, seconds, columns)
        if differing:
            failed = True
            print(f"{question.name}: the answer differs from that of {', '.join(differing)}", file=sys.stderr)
    report.print_summary(families, columns)
    if args.chart:
        import chart

        chart.draw({name: report.leads(times) for name, times in families.items()}, args.chart)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

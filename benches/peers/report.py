"""Prints the times as a Markdown table, and sums up aggrow's leads."""

import statistics
from collections.abc import Iterable

PEERS = ["duckdb", "clickhouse", "polars"]
ENGINES = ["mongodb", *PEERS, "aggrow"]

# The time of each engine that was asked one question.
Seconds = dict[str, float]


def lead(seconds: Seconds, rivals: Iterable[str] = PEERS) -> float:
    """The time of the fastest of the rivals over aggrow's, or 0 if none was asked."""
    return min((seconds[rival] for rival in rivals if rival in seconds), default=0) / seconds["aggrow"]


def leads(times: dict[str, Seconds], rivals: Iterable[str] = PEERS) -> dict[str, float]:
    return {name: ratio for name, seconds in times.items() if (ratio := lead(seconds, rivals))}


def print_head(title: str, columns: list[str]) -> None:
    print(f"| ms, {title} | {' | '.join(columns)} | lead |\n|---|{'--:|' * (len(columns) + 1)}")


def print_row(name: str, seconds: Seconds, columns: list[str]) -> None:
    cells = [f"{seconds[engine] * 1000:,.0f}" if engine in seconds else "" for engine in columns]
    ratio = lead(seconds)
    print(f"| {name} | {' | '.join(cells)} | {f'{ratio:.2f}x' if ratio else ''} |", flush=True)


def print_mean(label: str, ratios: list[float]) -> None:
    if ratios:
        mean = statistics.geometric_mean(ratios)
        lost = sum(ratio < 1 for ratio in ratios)
        print(f"{label}: {mean:.2f}x as a geometric mean, {min(ratios):.2f}x at least, {lost} of {len(ratios)} lost")


def print_summary(families: dict[str, dict[str, Seconds]], columns: list[str]) -> None:
    """The lead over the best peer in each family of questions, and over each engine in all that it answered."""
    print()
    for family, times in families.items():
        print_mean(f"Over the best peer, {family}", list(leads(times).values()))
    times = {name: seconds for family in families.values() for name, seconds in family.items()}
    for engine in columns:
        if engine != "aggrow":
            print_mean(f"Over {engine}", list(leads(times, [engine]).values()))
            if unasked := [name for name, seconds in times.items() if engine not in seconds]:
                print(f"{engine} cannot express, and sits out: {', '.join(unasked)}")

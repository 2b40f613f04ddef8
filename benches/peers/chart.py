"""Draws aggrow's lead on each question."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

TICKS = [0.25, 0.5, 1, 2, 4, 8]


def draw(leads: dict[str, dict[str, float]], path: Path) -> None:
    """`leads` has a ratio for each question of each family. Bars start at 1, so a loss points left."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "aggrow", "text.parse_math": False})
    figure = Figure(figsize=(8, 1.2 + 0.26 * sum(map(len, leads.values()))), layout="constrained")
    axes = figure.subplots()
    for (family, ratios), color in zip(leads.items(), ["#1b7f5c", "#8794a1"][: len(leads)], strict=True):
        bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=color, label=family)
        axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=3)
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.minorticks_off()
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("The time of the best of DuckDB, ClickHouse and Polars, over aggrow's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, metadata={"Date": None, "Creator": None})

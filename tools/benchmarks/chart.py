"""Draws the README's chart from `tenon bench --json`: chart RESULTS.json CHART.svg"""

import itertools
import json
import os
from pathlib import Path
from typing import Any

from absl import app
from matplotlib import figure, rcParams

_RIVALS = {
    "stock": ("stock TensorFlow", "#2a6fb0"),
    "xla": ("XLA", "#a9b4bf"),
    "openvino": ("OpenVINO", "#e08a1e"),
}
_LONGEST = 5.0


def _speedups(result: dict[str, Any]) -> dict[str, float]:
    """Returns Tenon's speed against each rival that ran."""
    sides = {r: result["sides"].get(result["stock"] if r == "stock" else r, {}) for r in _RIVALS}
    return {r: s["tenon_speedup"]["median"] for r, s in sides.items() if "tenon_speedup" in s}


def main(argv: list[str]) -> None:
    if len(argv) != 3:
        raise app.UsageError("give the results and the chart to write")
    source, target = (
        Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name) for name in argv[1:]
    )
    results = json.loads(source.read_text())
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon", "font.size": 9})
    speedups = [_speedups(result) for result in results]
    # In bars. A benchmark takes room only for the rivals that ran it, and a gap.
    tops = [0, *itertools.accumulate(max(len(group), 1) + 0.6 for group in speedups)]
    chart = figure.Figure((7.5, 0.15 * tops[-1] + 1), layout="constrained")
    axes = chart.subplots()
    for rival, (title, colour) in _RIVALS.items():
        ratios = {
            top + list(group).index(rival): group[rival]
            for top, group in zip(tops, speedups, strict=False)
            if rival in group
        }
        if not ratios:
            continue
        bars = axes.barh(
            list(ratios),
            [min(r, _LONGEST) for r in ratios.values()],
            0.93,
            color=colour,
            label=f"against {title}",
        )
        axes.bar_label(
            bars,
            [f"{r:.2f}" + " (cut)" * (r > _LONGEST) for r in ratios.values()],
            padding=3,
            fontsize=8,
        )
    axes.axvline(1, color="black", linewidth=0.8)
    middles = [top + max(len(g) - 1, 0) / 2 for top, g in zip(tops, speedups, strict=False)]
    axes.set_yticks(middles, [result["name"] for result in results])
    axes.set(
        ylim=(-1, tops[-1]),
        xlim=(0, _LONGEST + 0.7),
        xlabel="How many times as fast Tenon is. Left of the line, it is slower.",
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside upper center", ncols=3, frameon=False)
    chart.savefig(
        target, metadata={"Date": None, "Creator": None} if target.suffix == ".svg" else None
    )


if __name__ == "__main__":
    app.run(main)

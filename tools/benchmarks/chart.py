"""Draws the README's chart from `tenon bench --json`: chart RESULTS.json CHART.svg"""

import json
import os
from pathlib import Path

from absl import app
from matplotlib import figure, rcParams

_RIVALS = {
    "stock": ("stock TensorFlow", "#2a6fb0"),
    "xla": ("XLA", "#a9b4bf"),
    "openvino": ("OpenVINO", "#e08a1e"),
}
_LONGEST = 5.0


def main(argv: list[str]) -> None:
    if len(argv) != 3:
        raise app.UsageError("give the results and the chart to write")
    source, target = (
        Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name) for name in argv[1:]
    )
    results = json.loads(source.read_text())
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tenon", "font.size": 9})
    chart = figure.Figure((7.5, 0.55 * len(results) + 1), layout="constrained")
    axes = chart.subplots()
    for place, (rival, (title, colour)) in enumerate(_RIVALS.items()):
        sides = [r["sides"].get(r["stock"] if rival == "stock" else rival, {}) for r in results]
        ratios = {
            row: s["tenon_speedup"]["median"] for row, s in enumerate(sides) if "tenon_speedup" in s
        }
        rows = [row + 0.28 * (place - 1) for row in ratios]
        bars = axes.barh(
            rows,
            [min(r, _LONGEST) for r in ratios.values()],
            0.26,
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
    axes.set_yticks(range(len(results)), [result["name"] for result in results])
    axes.set(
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

"""A script's comparison as a table."""

import textwrap
from typing import Any

from tensorflow_tenon import _columns
from tensorflow_tenon._bench.sides import SIDES

_MOST_CALLS = 8


def is_sound(result: dict[str, Any]) -> bool:
    """Whether the script finished on Tenon and on stock."""
    return "calls" in result


def _problems(result: dict[str, Any]) -> list[str]:
    failed = {side: figures for side, figures in result["sides"].items() if "error" in figures}
    if len(failed) == len(result["sides"]) and len({f["error"] for f in failed.values()}) == 1:
        by_title = {"stock and Tenon": failed["onednn_on"]}
    else:
        by_title = {SIDES[side].title: figures for side, figures in failed.items()}
    lines = []
    for title, figures in by_title.items():
        lines.append(f"{result['name']}, on {title}: {figures['error']}")
        if output := figures.get("output"):
            lines.append(textwrap.indent(output, "    "))
    return lines


def table(result: dict[str, Any]) -> str:
    if not is_sound(result):
        return "\n".join(_problems(result))
    sides = result["sides"]
    tenon, stock = sides["tenon"], sides[result["stock"]]
    whole = [f"{side['seconds']:.1f} s" for side in (stock, tenon)]
    rows = [
        [result["name"], "calls", "stock", "Tenon", "vs stock"],
        ["whole run", "", *whole, f"{stock['tenon_speedup']['median']:.2f}"],
    ]
    for call in result["calls"][:_MOST_CALLS]:
        other, own = (sides[side]["calls"][call["name"]] for side in (call["stock"], "tenon"))
        times = [f"{figures['ms']:.2f} ms" for figures in (other, own)]
        rows.append([call["name"], str(own["count"]), *times, f"{call['tenon_speedup']:.2f}"])
    rows.append(["peak memory", "", *(f"{s['peak_bytes'] >> 20} MiB" for s in (stock, tenon))])
    lines = [
        *_columns.aligned(rows),
        "",
        "vs stock: how many times as fast Tenon is. Stock is the faster of oneDNN on and off.",
        "A step is the median of its warm calls. The whole run includes imports and tracing.",
    ]
    if tenon["rounds"] == 1:
        lines.append(
            "Tenon ran first, and paid for any download or cold file. --rounds=3 is fairer."
        )
    if (more := len(result["calls"]) - _MOST_CALLS) > 0:
        lines.append(f"--json has {more} more calls.")
    if not result["calls"]:
        lines.append("No step, function or layer was called twice, so there is no warm time.")
    counts = [
        {name: call["count"] for name, call in figures["calls"].items()}
        for figures in sides.values()
        if "calls" in figures
    ]
    if any(each != counts[0] for each in counts):
        lines.append(
            "The runs made different numbers of calls, as after a checkpoint or an early stop,"
            " so their whole times do not compare."
        )
    return "\n".join([*lines, *_problems(result)])

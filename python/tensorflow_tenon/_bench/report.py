"""The benchmark's results as a table."""

import statistics
from typing import Any

from tensorflow_tenon import _columns
from tensorflow_tenon._bench import suites
from tensorflow_tenon._bench.sides import SIDES, STOCK

_EXTRAS = ("xla", "openvino")


def is_sound(result: dict[str, Any]) -> bool:
    """Whether Tenon and stock both ran, and agreed."""
    return bool(result["sides"]["tenon"].get("agrees"))


def _speedup(figures: dict[str, Any]) -> str:
    ratio = figures.get("tenon_speedup")
    return f"{ratio['median']:.2f} ({ratio['least']:.2f}-{ratio['most']:.2f})" if ratio else "-"


def _row(result: dict[str, Any], extras: list[str]) -> list[str]:
    if "peak_flops" not in result:
        return [result["name"], "failed"]
    sides, share = result["sides"], result["share_of_peak"]
    tenon, stock = sides["tenon"], sides[result["stock"]]
    return [
        result["name"],
        f"{stock['ms']:.2f}",
        f"{tenon['ms']:.2f}",
        _speedup(stock),
        *(_speedup(sides.get(side, {})) for side in extras),
        f"{share:.0%}" if share else "-",
        f"{tenon['first_ms'] / 1e3:.1f} / {stock['first_ms'] / 1e3:.1f}",
        f"{tenon['peak_bytes'] >> 20} / {stock['peak_bytes'] >> 20}",
    ]


def means(results: list[dict[str, Any]]) -> list[str]:
    """Returns the geometric mean of the sound results, then of each suite that is part of them."""
    ratios = [
        (r["name"], r["sides"][r["stock"]]["tenon_speedup"]["median"])
        for r in results
        if is_sound(r)
    ]
    if len(ratios) < 2:
        return []
    overall = statistics.geometric_mean(ratio for _, ratio in ratios)
    lines = [f"Geometric mean against stock: {overall:.2f}"]
    for suite, names in suites.SUITES.items():
        part = [ratio for name, ratio in ratios if name in names]
        if 1 < len(part) < len(ratios):
            mean = statistics.geometric_mean(part)
            lines.append(f"  {suite} ({len(part)} of {len(names)}): {mean:.2f}")
    return lines


def _notes(result: dict[str, Any]) -> list[str]:
    name, sides = result["name"], result["sides"]
    inputs = ", ".join(
        f"{key} {each['dtype']}{each['shape']}" for key, each in result.get("inputs", {}).items()
    )
    if "error" in result:
        on_inputs = f"fails on {inputs}, on stock too (try --inputs or --shape): " * bool(inputs)
        return [f"{name}: {on_inputs}{result['error']}"]
    lines = [f"{name} ran on {inputs}"] * bool(inputs)
    if not all(sides.get(side, {}).get("agrees", True) for side in STOCK):
        lines.append(f"{name}: stock's two runs differ from each other, as if the model is random")
    for side, figures in sides.items():
        if "error" in figures or not figures.get("agrees", True):
            problem = figures.get("error", "its outputs differ from those of stock")
            lines.append(f"{name}, {side}: {problem}")
        elif figures.get("lost") and side in _EXTRAS:
            lines.append(f"{name}, {side}: far slower, so stopped after round {figures['rounds']}")
    return lines


def progress(result: dict[str, Any]) -> str:
    """One line, for when a model is done and others are to come."""
    if "peak_flops" not in result:
        return f"{result['name']}: failed"
    ratio = result["sides"][result["stock"]]["tenon_speedup"]["median"]
    return f"{result['name']}: {ratio:.2f} times as fast as stock"


def table(results: list[dict[str, Any]]) -> str:
    notes = [line for result in results for line in _notes(result)]
    if not any("peak_flops" in result for result in results):
        return "\n".join(notes)
    extras = [side for side in _EXTRAS if any(side in result["sides"] for result in results)]
    rows = [
        [
            "",
            "stock ms",
            "Tenon ms",
            "vs stock",
            *(f"vs {SIDES[s].title}" for s in extras),
            "of peak",
            "first step s",
            "peak MiB",
        ]
    ]
    rows += [_row(result, extras) for result in results]
    lines = [
        *_columns.aligned(rows),
        "",
        "vs: how many times as fast Tenon is, as the median and range of the rounds.",
        "a / b: Tenon / stock.",
    ]
    return "\n".join([*lines, *means(results), *notes])

"""The results as the Markdown table of docs/performance.md."""

import statistics
from typing import Any

from tensorflow_tenon._bench import report
from tools.benchmarks.peers import comparison

Result = dict[str, Any]


def problems(result: Result) -> list[str]:
    """Returns a line for each side that failed or disagreed. Losing by far is no problem."""
    return [
        f"{result['name']}, {side}: {figures.get('error', 'its outputs differ from stock')}"
        for side, figures in result["sides"].items()
        if ("error" in figures and not figures.get("lost")) or not figures.get("agrees", True)
    ]


def _ratio(result: Result, peer: str) -> float | None:
    figures = result["sides"].get(peer, {})
    if "error" in figures or "tenon_speedup" not in figures:
        return None
    return figures["tenon_speedup"]["median"]


def _figure(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:.1f}"


def _against(result: Result, peer: str) -> str:
    if ratio := _ratio(result, peer):
        return _figure(ratio)
    return "failed" if peer in result["sides"] else ""


def _row(result: Result, peers: list[str]) -> list[str]:
    name = f"`{result['name']}`"
    if not report.is_sound(result):
        return [name, "failed"]
    tenon, stock = result["sides"]["tenon"], result["sides"][result["stock"]]
    median, least, most = (_figure(stock["tenon_speedup"][k]) for k in ("median", "least", "most"))
    return [
        name,
        f"{_figure(stock['ms'])} ({result['stock'].removeprefix('onednn_')})",
        _figure(tenon["ms"]),
        f"{median} ({least}–{most})",
        *(_against(result, peer) for peer in peers),
        *(_figure(tenon[key] / stock[key]) for key in ("first_ms", "peak_bytes")),
    ]


def _summary(results: list[Result], peer: str) -> list[str]:
    ran = [result for result in results if report.is_sound(result) and _ratio(result, peer)]
    if not ran:
        return []
    title = f"{comparison.TITLES[peer]} {ran[0]['sides'][peer]['version']}"
    mean = statistics.geometric_mean(filter(None, (_ratio(result, peer) for result in ran)))
    lines = [f"Geometric mean against {title}, on {len(ran)} of {len(results)}: {mean:.2f}"]
    if lost := [result["name"] for result in ran if result["sides"][peer].get("lost")]:
        lines.append(f"  far slower, so stopped before the last round: {', '.join(lost)}")
    if eager := [each["name"] for each in ran if not each["sides"][peer].get("jit_compiled", True)]:
        lines.append(f"  not compiled, by Keras's own choice: {', '.join(eager)}")
    return lines


def markdown(results: list[Result]) -> str:
    """A cell is empty where that peer cannot run the workload."""
    peers = [peer for peer in comparison.TITLES if any(peer in each["sides"] for each in results)]
    header = [
        "Workload",
        "Stock ms (oneDNN)",
        "Tenon ms",
        "Against stock (range)",
        *(f"Against {comparison.TITLES[peer]}" for peer in peers),
        "First step, of stock's",
        "Peak memory, of stock's",
    ]
    lines = [f"| {' | '.join(row)} |" for row in (header, *(_row(r, peers) for r in results))]
    lines.insert(1, "|---" * len(header) + "|")
    lines += ["", *report.means(results)]
    lines += [line for peer in peers for line in _summary(results, peer)]
    lines += [line for result in results for line in problems(result)]
    return "\n".join(lines)

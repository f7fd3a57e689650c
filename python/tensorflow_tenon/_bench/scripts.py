"""Runs an unchanged script on Tenon and on stock, and compares the runs."""

import contextlib
import math
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorflow_tenon import _calls
from tensorflow_tenon._bench.sides import SIDES, STOCK, speedup

# oneDNN is usually the faster, and the side that runs second can be stopped once it has lost.
_ORDER = ("tenon", "onednn_on", "onednn_off")
_LOST, _GRACE_SECONDS = 2, 10
_LINES_OF_OUTPUT = 15


class _Run(NamedTuple):
    seconds: float
    peak_bytes: int
    status: int | None  # As a shell gives it, or None if the run was stopped.
    records: list[dict[str, Any]]
    output: str  # Its last lines.


def _run(command: list[str], side: str, limit: float) -> _Run:
    with tempfile.NamedTemporaryFile("r", prefix="tenon-") as log, tempfile.TemporaryFile() as out:
        environment = os.environ | {"TENON_BENCH_LOG": log.name}
        SIDES[side].set_environment(environment)
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )

        def stop() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(min(limit, threading.TIMEOUT_MAX), stop)
        timer.start()
        try:
            _, wait_status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        finally:
            timer.cancel()
            stop()  # What the script left running would slow the next side.
        process.returncode = code = os.waitstatus_to_exitcode(wait_status)
        is_stopped = code == -signal.SIGKILL and seconds >= limit
        out.seek(max(0, out.seek(0, os.SEEK_END) - (1 << 14)))
        return _Run(
            seconds,
            usage.ru_maxrss * 1024,
            None if is_stopped else code if code >= 0 else 128 - code,
            _calls.read_log(log.read()),
            "\n".join(out.read().decode(errors="replace").splitlines()[-_LINES_OF_OUTPUT:]),
        )


def _problem(run: _Run, side: str, limit: float) -> dict[str, Any] | None:
    if run.status is None:
        if run.seconds < limit:
            return {
                "error": f"stopped after {run.seconds:.0f} s, far behind the other stock run",
                "lost": True,
            }
        return {"error": f"over the limit of {limit:g} s"}
    if run.status:
        return {"error": f"it ended with status {run.status}", "output": run.output}
    if not run.records:
        return {"error": "it did not import TensorFlow", "output": run.output}
    if side == "tenon" and not any(record.get("has_tenon") for record in run.records):
        return {"error": "Tenon did not load; the script turns it off, or `tenon doctor` says why"}
    if side != "tenon" and any(record.get("has_tenon") for record in run.records):
        return {"error": "the script turns Tenon on, so this is not stock"}
    return None


def _figures(runs: list[_Run]) -> dict[str, Any]:
    """Medians over the rounds, and over the processes that make the same call."""
    samples: dict[str, list[dict[str, Any]]] = {}
    for record in (record for run in runs for record in run.records):
        for name, call in record["calls"].items():
            samples.setdefault(name, []).append(call)
    return {
        "rounds": len(runs),
        "seconds": statistics.median(run.seconds for run in runs),
        "peak_bytes": statistics.median_high(run.peak_bytes for run in runs),
        "calls": {
            name: {
                "count": round(sum(call["count"] for call in calls) / len(runs)),
                "ms": statistics.median(call["ms"] for call in calls),
                "first_ms": statistics.median(call["first_ms"] for call in calls),
            }
            for name, calls in samples.items()
        },
    }


def _compared_calls(sides: dict[str, Any], stocks: list[str]) -> list[dict[str, Any]]:
    """Sets each of Tenon's calls beside that of whichever stock makes it faster."""
    calls = []
    for name, own in sides["tenon"]["calls"].items():
        times = {s: sides[s]["calls"][name]["ms"] for s in stocks if name in sides[s]["calls"]}
        if times:
            stock = min(times, key=times.__getitem__)
            calls.append({"name": name, "stock": stock, "tenon_speedup": times[stock] / own["ms"]})
    return calls


def compare(
    name: str, command: list[str], rounds: int, limit: float, announce: Callable[[str], object]
) -> dict[str, Any]:
    """Returns the script's figures. `announce` is told of each run before it starts."""
    runs: dict[str, list[_Run]] = {side: [] for side in _ORDER}
    problems: dict[str, dict[str, Any]] = {}
    for number, side in enumerate(_ORDER * rounds, 1):
        # One failure on stock says whether Tenon's is the script's own.
        if side in problems or ("tenon" in problems and number > 2):
            continue
        rivals = [run.seconds for other in STOCK if other != side for run in runs[other]]
        patience = _LOST * max(rivals) + _GRACE_SECONDS if rivals and side in STOCK else math.inf
        announce(f"run {number} of {len(_ORDER) * rounds}: {SIDES[side].title}")
        run = _run(command, side, min(limit, patience))
        if problem := _problem(run, side, limit):
            problems[side] = problem
            runs[side].clear()
        else:
            runs[side].append(run)
    sides = {side: _figures(runs[side]) for side in _ORDER if runs[side]} | problems
    stocks = [side for side in STOCK if runs[side]]
    stock = min(stocks, key=lambda side: sides[side]["seconds"], default=None)
    result: dict[str, Any] = {"name": name, "stock": stock, "sides": sides}
    if stock and runs["tenon"]:
        for side in stocks:
            others, own = ([run.seconds for run in runs[each]] for each in (side, "tenon"))
            sides[side]["tenon_speedup"] = speedup(others, own)
        result["calls"] = _compared_calls(sides, stocks)
    return result

"""Alternates the sides on one model, and checks that they computed the same."""

import statistics
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tensorflow_tenon._bench import programs
from tensorflow_tenon._bench.worker import Side, Worker, WorkerError

SIDES = {
    "tenon": Side("tensorflow", {"TENON": "on"}),
    "onednn_off": Side("tensorflow", {"TENON": "off", "TF_ENABLE_ONEDNN_OPTS": "0"}),
    "onednn_on": Side("tensorflow", {"TENON": "off", "TF_ENABLE_ONEDNN_OPTS": "1"}),
    "xla": Side("xla", {"TENON": "off"}),
    "openvino": Side("openvino", {"TENON": "off"}),
}
STOCK = ("onednn_off", "onednn_on")

# Of the largest output. Rounding gives about 1e-5 in the deepest workload, and a fault far more.
_TOLERANCE = 1e-3
# Where activations are rounded to a narrow type, a difference in the last bit moves one by a whole
# step, and later layers spread that. A user's model may differ by four such steps.
_NARROW_TOLERANCES = {"int8": 4 / 127, "bfloat16": 4 * 2**-7, "float16": 4 * 2**-10}


class Settings(NamedTuple):
    rounds: int
    seconds: float
    limit: float
    batch_factor: int


def tolerance_for(name: str, types: Iterable[str] = ()) -> float:
    """`types` are those that a user's model has."""
    if (program := programs.PROGRAMS.get(name)) and program.tolerance:
        return program.tolerance
    return max((_NARROW_TOLERANCES.get(each, _TOLERANCE) for each in types), default=_TOLERANCE)


def agree(
    outputs: list[np.ndarray], reference: list[np.ndarray], tolerance: float = _TOLERANCE
) -> bool:
    def close(actual: np.ndarray, expected: np.ndarray) -> bool:
        if actual.shape != expected.shape or expected.dtype.kind not in "fc":
            return np.array_equal(actual, expected)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        return np.allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)

    return len(outputs) == len(reference) and all(map(close, outputs, reference))


def compare(
    name: str, sides: list[str], settings: Settings, advance: Callable[[], object]
) -> dict[str, Any]:
    """Returns one model's figures. `advance` is called `rounds + 1` times for each side."""
    workers: dict[str, Worker] = {}
    figures: dict[str, dict[str, Any]] = {side: {} for side in sides}

    def ask(side: str, method: str, *arguments: Any) -> Any:
        try:
            return None if "error" in figures[side] else workers[side].ask(method, *arguments)
        except WorkerError as error:
            figures[side] = {"error": str(error)}
            return None

    try:
        firsts = {}
        for side in sides:  # One at a time, since the first step is timed too.
            workers[side] = Worker(SIDES[side], settings.limit)
            firsts[side] = ask(side, "start", name, settings.batch_factor, SIDES[side].engine)
            advance()
        bursts: dict[str, list[float]] = {side: [] for side in sides}
        peaks = []
        for _ in range(settings.rounds):
            for side in sides:
                bursts[side].append(ask(side, "burst", settings.seconds))
                advance()
            peaks.append(ask("tenon", "peak_flops"))
        memory = {side: ask(side, "peak_bytes") for side in sides}
        operations = ask("tenon", "operations")
        tolerance = tolerance_for(name, ask("tenon", "types") or ())
    finally:
        for worker in workers.values():
            worker.stop()

    finished = [side for side in sides if "error" not in figures[side]]
    for side in finished:
        step = statistics.median(bursts[side])
        figures[side] = {
            "ms": step * 1e3,
            "first_ms": firsts[side][0] * 1e3,
            "peak_bytes": memory[side],
        }
    stock = min((s for s in finished if s in STOCK), key=lambda s: figures[s]["ms"], default=None)
    result: dict[str, Any] = {"name": name, "stock": stock, "sides": figures}
    if stock is None or "tenon" not in finished:
        return result
    for side in finished:
        ratios = [other / own for other, own in zip(bursts[side], bursts["tenon"], strict=True)]
        figures[side]["tenon_speedup"] = {
            "median": statistics.median(ratios),
            "least": min(ratios),
            "most": max(ratios),
        }
        figures[side]["agrees"] = agree(firsts[side][1], firsts[stock][1], tolerance)
    result["peak_flops"] = statistics.median(peaks)
    result["share_of_peak"] = (
        operations and operations / (figures["tenon"]["ms"] / 1e3) / result["peak_flops"]
    )
    return result

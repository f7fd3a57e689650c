"""Alternates the sides on one model, and checks that they computed the same."""

import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tensorflow_tenon._bench import programs
from tensorflow_tenon._bench.sides import SIDES, STOCK, speedup
from tensorflow_tenon._bench.turns import Settings, Turns

# Of the largest output. Rounding gives about 1e-5 in the deepest workload, and a fault far more.
_TOLERANCE = 1e-3
# Where activations are rounded to a narrow type, a difference in the last bit moves one by a whole
# step, and later layers spread that. A user's model may differ by four such steps.
_NARROW_TOLERANCES = {"int8": 4 / 127, "bfloat16": 4 * 2**-7, "float16": 4 * 2**-10}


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
    """Returns one model's figures. `advance` is called up to `rounds + 1` times for each side."""
    turns = Turns(name, {side: SIDES[side] for side in sides}, settings, advance)
    try:
        return measure(turns)
    finally:
        turns.stop()


def measure(turns: Turns) -> dict[str, Any]:
    """Takes every turn, and returns the figures. The caller stops the sides."""
    name, sides = turns.name, turns.sides
    turns.start()
    peaks = []
    for _ in range(turns.settings.rounds):
        turns.take_round()
        peaks.append(turns.ask("tenon", "peak_flops"))
    memory = {side: turns.ask(side, "peak_bytes") for side in sides}
    operations = turns.ask("tenon", "operations")
    tolerance = tolerance_for(name, turns.ask("tenon", "types") or ())

    figures: dict[str, dict[str, Any]] = {
        side: {"error": turns.errors[side]}
        if side in turns.errors
        else {
            "ms": statistics.median(turns.steps[side]) * 1e3,
            "first_ms": turns.firsts[side][0] * 1e3,
            "peak_bytes": memory[side],
            "rounds": len(turns.steps[side]),
        }
        for side in sides
    }
    for side in turns.lost:
        figures[side]["lost"] = True
    finished = [side for side in sides if side not in turns.errors]
    stock = min((s for s in finished if s in STOCK), key=lambda s: figures[s]["ms"], default=None)
    result: dict[str, Any] = {"name": name, "stock": stock, "sides": figures}
    if turns.inputs is not None:
        result["inputs"] = turns.inputs
    if turns.is_unusable:
        result["error"] = turns.errors["tenon"]
    if stock is None or "tenon" not in finished:
        return result
    for side in finished:
        figures[side]["tenon_speedup"] = speedup(turns.steps[side], turns.steps["tenon"])
        figures[side]["agrees"] = agree(turns.firsts[side][1], turns.firsts[stock][1], tolerance)
    result["peak_flops"] = statistics.median(peaks)
    result["share_of_peak"] = (
        operations and operations / (figures["tenon"]["ms"] / 1e3) / result["peak_flops"]
    )
    return result

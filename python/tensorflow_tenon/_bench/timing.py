"""Repeats a step and times it, whichever framework runs it."""

import time
from collections.abc import Callable
from typing import Any

# Says, given the times of the steps so far, whether there are enough.
Enough = Callable[[list[float]], bool]


def turn(seconds: float, hopeless: float) -> Enough:
    """A turn lasts `seconds` after its first step, or ends at once if that is over `hopeless`."""
    return lambda times: times[0] > hopeless or (len(times) > 2 and sum(times[1:]) >= seconds)


def repeat(step: Callable[[], Any], enough: Enough) -> tuple[list[float], Any]:
    """Returns the time of each step, and what the last one returned."""
    times: list[float] = []
    while not times or not enough(times):
        start = time.perf_counter()
        result = step()
        times.append(time.perf_counter() - start)
    return times, result

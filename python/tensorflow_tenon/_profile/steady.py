"""Finds a script's steady state, and shares its time out between the kernels that ran."""

from collections.abc import Iterable, Sequence

import numpy as np

from tensorflow_tenon._calls import Call
from tensorflow_tenon._profile.kinds import Kind, kind_of
from tensorflow_tenon._profile.timeline import Events

Span = tuple[int, int]

# Eager ops count as a loop when one of them runs this often on the same shapes,
_LEAST_REPEATS = 3
# and when they take this much beside the warm calls, unlike the few that save a model.
_LEAST_SHARE = 0.1


def within(spans: Sequence[Span], times: np.ndarray) -> np.ndarray:
    """Returns which of the times lie in a span. Spans may overlap."""
    starts, ends = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")


def _kinds(events: Events) -> np.ndarray:
    return np.array([kind_of(kernel.op) for kernel in events.kernels], np.int8)[events.numbers]


class _EagerLoops:
    """Looks for loops of ops that are in no function, layer or step."""

    def __init__(self, events: Events) -> None:
        order = np.argsort(events.starts)
        self._numbers, self._starts, self._ends = (array[order] for array in events[1:])
        self._work = np.where(_kinds(events)[order] == Kind.WORK, self._ends - self._starts, 0)
        makes_variable = np.array([kernel.op == "VarHandleOp" for kernel in events.kernels], bool)
        self._makes_variable = makes_variable[self._numbers]

    def work_in(self, spans: Sequence[Span]) -> int:
        return int(self._work[within(spans, self._starts)].sum())

    def find(self, gap: Span, least_work: float) -> Span | None:
        """Returns from the first to the last run of the gap's costliest op, if it repeats."""
        first, end = np.searchsorted(self._starts, gap)
        # Initializers repeat too, so a loop comes after the last new variable.
        first += max(np.flatnonzero(self._makes_variable[first:end]), default=-1) + 1
        numbers, work = self._numbers[first:end], self._work[first:end]
        if work.sum() <= least_work:
            return None
        totals = np.bincount(numbers, work) * (np.bincount(numbers) >= _LEAST_REPEATS)
        runs = first + np.flatnonzero(numbers == totals.argmax())
        if not totals.any() or self._work[runs[0] + 1 : runs[-1] + 1].sum() <= least_work:
            return None
        return int(self._ends[runs[0]]), int(self._ends[runs].max())


def find_steady(events: Events, calls: Iterable[Call], pauses: Iterable[Span]) -> list[Span]:
    """Returns each warm call with the time since the call before it, and the loops of eager ops.

    `pauses` are when nothing was recorded. The last lasts to the end of the process.
    """
    pauses = list(pauses)
    marks = [*calls, *(Call("", start, end, is_warm=False) for start, end in pauses)]
    spans, gaps, previous = [], [], 0
    for call in sorted(marks, key=lambda call: call.end):
        if call.is_warm:
            spans.append((previous, call.end))
        else:
            gaps.append((previous, max(previous, call.start)))
        previous = call.end
    spans = [(a, b) for a, b in spans if not any(a < end and start < b for start, end in pauses)]
    loops = _EagerLoops(events)
    least_work = _LEAST_SHARE * loops.work_in(spans)
    return sorted([*spans, *filter(None, (loops.find(gap, least_work) for gap in gaps))])


def share_out(events: Events, spans: Sequence[Span]) -> np.ndarray:
    """Returns the seconds of the spans that each event accounts for.

    Each moment is split evenly between the events of the first Kind that is running, so the result
    adds up to no more than the spans do. Calls and bookkeeping get none.
    """
    kinds = _kinds(events)
    seconds = np.zeros(len(kinds))
    counted = np.flatnonzero(kinds < Kind.CALL)
    edges = [events.starts[counted], events.ends[counted], np.array(spans, np.int64).ravel()]
    times, places = np.unique(np.concatenate(edges), return_inverse=True)
    firsts, lasts = places[: len(counted)], places[len(counted) : 2 * len(counted)]
    unclaimed = np.diff(times) / 1e9 * within(spans, times[:-1])
    for kind in np.unique(kinds[counted]):
        chosen = kinds[counted] == kind
        begun, ended = (np.bincount(at[chosen], minlength=len(times)) for at in (firsts, lasts))
        running = np.cumsum(begun - ended)[:-1]
        so_far = np.concatenate([[0], np.cumsum(unclaimed / np.maximum(running, 1))])
        seconds[counted[chosen]] = so_far[lasts[chosen]] - so_far[firsts[chosen]]
        unclaimed = np.where(running > 0, 0, unclaimed)
    return seconds

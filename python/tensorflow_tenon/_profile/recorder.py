"""Runs inside a script that `tenon profile` watches, and logs its steady state when it ends."""

import ctypes
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from tensorflow_tenon import _calls, _core
from tensorflow_tenon._profile import reasons, steady, timeline
from tensorflow_tenon._profile.layers import Layers
from tensorflow_tenon.hooks._patching import replaces


def _age_of_process() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


class _Recorder:
    def __init__(self, core: ctypes.CDLL) -> None:
        from tensorflow.python.client import session
        from tensorflow.python.eager import context

        self._core = core
        self._import_seconds = _age_of_process()
        self._calls = _calls.Recorder().calls
        self._layers = Layers()
        self._graph_runs: list[steady.Span] = []
        self._note_graph_runs(context.Context, "call_function")
        self._note_graph_runs(session.BaseSession, "_call_tf_sessionrun")
        self._timeline = timeline.Timeline(core)

    def _note_graph_runs(self, kind: type, method: str) -> None:
        original = getattr(kind, method)

        @replaces(kind, method)
        def run(*args: Any, **kwargs: Any) -> Any:
            start = time.time_ns()
            try:
                return original(*args, **kwargs)
            finally:
                if len(self._graph_runs) < _calls.MOST_CALLS:
                    self._graph_runs.append((start, time.time_ns()))

    def _kernels(self, events: timeline.Events, spans: list[steady.Span]) -> list[dict[str, Any]]:
        """Sums the events by kernel, and the eager ones by layer too."""
        seconds = steady.share_out(events, spans)
        is_inside = steady.within(spans, events.starts)
        # An eager op's node is named after the op, but so may a node of a graph be.
        is_plain = np.array([kernel.node == kernel.op for kernel in events.kernels], bool)
        is_eager = is_plain[events.numbers] & ~steady.within(self._graph_runs, events.starts)
        layers, names = self._layers.at(events.starts)
        gradients = [(c.start, c.end) for c in self._calls if c.name == _calls.GRADIENT]
        layers[steady.within(gradients, events.starts)] = len(names)
        names.append(_calls.GRADIENT)
        keys = events.numbers * (len(names) + 1) + np.where(is_eager, layers + 1, 0)
        groups, places = np.unique(keys, return_inverse=True)
        durations = (events.ends - events.starts) / 1e9 * is_inside
        sums = (np.bincount(places, weights) for weights in (seconds, is_inside, durations))
        records = []
        for key, share, calls, own in zip(groups, *sums, strict=True):
            if not share:
                continue
            number, layer = divmod(int(key), len(names) + 1)
            kernel = events.kernels[number]
            records.append(
                kernel._asdict()
                | {
                    "layer": names[layer - 1] if layer else self._layers.of_node(kernel.node),
                    "is_eager": layer > 0,
                    "calls": int(calls),
                    "seconds": share,
                    "own_seconds": own,
                }
            )
        return records

    def finish(self) -> dict[str, Any]:
        from tensorflow.python.eager import context

        seconds, end = _age_of_process(), time.time_ns()
        events = self._timeline.finish()
        pauses, calls = self._timeline.pauses, list(self._calls)
        unrecorded = 0.0
        if len(events.starts) >= timeline.MOST_EVENTS:
            last = int(events.ends.max())
            pauses.append((last, end))
            unrecorded = (end - last) / 1e9
        spans = steady.find_steady(events, calls, pauses)
        repeats = bool(spans)
        if not repeats and len(events.starts):
            spans = [(int(events.starts.min()), int(events.ends.max()))]
        usable = len(os.sched_getaffinity(0))
        threads = min(context.context().intra_op_parallelism_threads or usable, usable)
        kernels = self._kernels(events, spans)
        tuned_ops = set(_core.text(self._core, "tenon_tuned_ops").split())
        for kernel in kernels:
            op = reasons.plain_op(kernel["op"])
            kernel["is_tuned_eagerly"] = op in tuned_ops
            kernel["is_tuned_in_graphs"] = bool(self._core["tenon_has_rule"](op.encode()))
        cold = [call for call in calls if not call.is_warm and repeats]
        return {
            "seconds": seconds,
            "import_seconds": self._import_seconds,
            "first_calls_seconds": sum(call.end - call.start for call in cold) / 1e9,
            "steady_seconds": sum(end - start for start, end in spans) / 1e9,
            "unrecorded_seconds": unrecorded,
            "repeats": repeats,
            "calls": _calls.summarize(calls),
            "kernels": kernels,
            "threads": threads,
            "peak_flops": _core.peak_flops(self._core, threads, 0.1) if kernels else 0,
        }


def install(log: str) -> None:
    if core := _core.library():
        _calls.append_at_exit(log, _Recorder(core).finish)

"""Shows what ran on the device, and by which route."""

import collections
import contextlib
import ctypes
import importlib
from collections.abc import Iterator
from typing import NamedTuple

from tensorflow_tenon import _core

_Totals = collections.Counter[tuple[str, ...]]


class OpRecord(NamedTuple):
    """All runs of one type of op by one route: "tuned", "host" or "xla"."""

    op: str
    route: str
    calls: int
    seconds: float


class Trace:
    """What `trace()` recorded. It is filled in when the block ends; printing it gives a table.

    Attributes:
        ops: The ops that ran on the device, slowest first. Ops run side by side, and a function
            call includes its body, so the times may add up to more than the block's.
        bytes_copied: The bytes copied "to_device", "to_host" and "on_device".
        isa: The instruction set of the tuned kernels, or None if Tenon is off.
    """

    def __init__(self) -> None:
        self.ops: list[OpRecord] = []
        self.bytes_copied = {"to_device": 0, "to_host": 0, "on_device": 0}
        self.isa: str | None = None

    def routes(self, op: str) -> set[str]:
        """Returns the routes that ops of this type took, which is none if none ran."""
        return {record.route for record in self.ops if record.op == op}

    def __str__(self) -> str:
        if self.isa is None:
            return "Tenon is off, so nothing was recorded."
        width = max(len(name) for name in ["op", *(record.op for record in self.ops)])
        lines = [f"{'op':<{width}}  route  {'count':>8}  {'ms':>10}"]
        for op, route, calls, seconds in self.ops:
            lines.append(f"{op:<{width}}  {route:<5}  {calls:>8}  {seconds * 1e3:>10.3f}")
        copies = (f"{n:,} {where.replace('_', ' ')}" for where, n in self.bytes_copied.items())
        return "\n".join(
            [*lines, f"bytes copied: {', '.join(copies)}", f"instruction set: {self.isa}"]
        )

    def _fill(self, totals: _Totals) -> None:
        for (kind, *key), value in totals.items():
            if kind == "copy":
                self.bytes_copied[key[0]] = value
            elif kind == "calls":
                self.ops.append(OpRecord(key[0], key[1], value, totals[("time", *key)] / 1e9))
        self.ops.sort(key=lambda record: -record.seconds)


def _totals(core: ctypes.CDLL) -> _Totals:
    totals = _Totals()
    for line in _core.text(core, "tenon_trace_totals").splitlines():
        match line.split("\t"):
            case ["op", op, route, calls, nanoseconds]:
                totals["calls", op, route] = int(calls)
                totals["time", op, route] = int(nanoseconds)
            case ["copy", direction, size]:
                totals["copy", direction] = int(size)
    return totals


@contextlib.contextmanager
def trace() -> Iterator[Trace]:
    """Records what every thread runs on the device during the block. Traces may nest.

    >>> with tensorflow_tenon.trace() as t:
    ...     tf.matmul(a, b)
    >>> t.routes("MatMul")
    {'tuned'}
    """
    importlib.import_module("tensorflow")
    result = Trace()
    core = _core.library()
    if core is None:
        yield result
        return
    result.isa = _core.text(core, "tenon_isa")
    before = _totals(core)
    core.tenon_trace_open()
    try:
        yield result
    finally:
        core.tenon_trace_close()
        result._fill(_totals(core) - before)

"""Shows what ran on the device, and by which route."""

import collections
import contextlib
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
        self.bytes_copied = bytes_copied(_Totals())
        self.isa: str | None = None

    def routes(self, op: str) -> set[str]:
        """Returns the routes that ops of this type took, which is none if none ran."""
        return {record.route for record in self.ops if record.op == op}

    def __str__(self) -> str:
        if self.isa is None:
            return "Tenon is off, so nothing was recorded."
        return "\n".join(
            [*table(self.ops), copies(self.bytes_copied), f"instruction set: {self.isa}"]
        )


def table(ops: list[OpRecord]) -> list[str]:
    width = max(len(name) for name in ["op", *(record.op for record in ops)])
    lines = [f"{'op':<{width}}  route  {'count':>8}  {'ms':>10}"]
    for op, route, calls, seconds in ops:
        lines.append(f"{op:<{width}}  {route:<5}  {calls:>8}  {seconds * 1e3:>10.3f}")
    return lines


def copies(sizes: dict[str, int]) -> str:
    amounts = (f"{n:,} {where.replace('_', ' ')}" for where, n in sizes.items())
    return f"bytes copied: {', '.join(amounts)}"


def parse_totals(text: str) -> _Totals:
    """Sums the lines that the core writes, which may come from several processes."""
    totals = _Totals()
    for line in text.splitlines():
        match line.split("\t"):
            case ["op", op, route, calls, nanoseconds]:
                totals["calls", op, route] += int(calls)
                totals["time", op, route] += int(nanoseconds)
            case ["copy", direction, size]:
                totals["copy", direction] += int(size)
    return totals


def records(totals: _Totals, *, on_cpu: bool) -> list[OpRecord]:
    """Returns the ops of the device or of the CPU, slowest first."""
    ops = [
        OpRecord(key[0], key[1], calls, totals[("time", *key)] / 1e9)
        for (kind, *key), calls in totals.items()
        if kind == "calls" and (key[1] == "cpu") == on_cpu
    ]
    return sorted(ops, key=lambda record: -record.seconds)


def bytes_copied(totals: _Totals) -> dict[str, int]:
    return {where: totals["copy", where] for where in ("to_device", "to_host", "on_device")}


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
    before = parse_totals(_core.text(core, "tenon_trace_totals"))
    core.tenon_trace_open()
    try:
        yield result
    finally:
        core.tenon_trace_close()
        totals = parse_totals(_core.text(core, "tenon_trace_totals")) - before
        result.ops, result.bytes_copied = records(totals, on_cpu=False), bytes_copied(totals)

"""Sums what a script's processes logged. The result is what `tenon profile --json` prints."""

import collections
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from tensorflow_tenon import _calls, _trace
from tensorflow_tenon._profile import reasons
from tensorflow_tenon._profile.kinds import Kind, kind_of

_Record = dict[str, Any]

ROUTES = ("tuned", "host", "xla", "cpu")


def _grouped(kernels: Iterable[_Record], key: Callable[[_Record], Hashable]) -> list[list[_Record]]:
    """Both the groups and their members come slowest first."""
    groups = collections.defaultdict(list)
    for kernel in sorted(kernels, key=lambda kernel: -kernel["seconds"]):
        groups[key(kernel)].append(kernel)
    return sorted(groups.values(), key=lambda group: -_total(group))


def _total(records: Iterable[_Record], field: str = "seconds") -> Any:
    return sum(record[field] for record in records)


def _layers(work: list[_Record]) -> list[_Record]:
    return [
        {
            "name": group[0]["layer"],
            "seconds": _total(group),
            "tuned_seconds": _total(kernel for kernel in group if kernel["route"] == "tuned"),
        }
        for group in _grouped(work, lambda kernel: kernel["layer"])
    ]


def _untuned(work: list[_Record]) -> list[_Record]:
    explained = [k | {"reason": reasons.explain(k)} for k in work if k["route"] != "tuned"]
    return [
        {
            "op": reasons.plain_op(group[0]["op"]),
            "route": group[0]["route"],
            "layers": [each[0]["layer"] for each in _grouped(group, lambda k: k["layer"])],
            "inputs": group[0]["inputs"],
            "calls": _total(group, "calls"),
            "seconds": _total(group),
            "reason": group[0]["reason"].name,
            "advice": group[0]["reason"].advice,
        }
        for group in _grouped(explained, lambda k: (k["op"], k["route"], k["reason"].name))
    ]


def _tuned(work: list[_Record], machine: Any) -> list[_Record]:
    from tensorflow_tenon._profile import limits

    fields = ("op", "layer", "node", "inputs", "outputs")
    steps = []
    tuned = (kernel for kernel in work if kernel["route"] == "tuned")
    for group in _grouped(tuned, lambda kernel: tuple(kernel[field] for field in fields)):
        sums = {field: _total(group, field) for field in ("calls", "seconds", "own_seconds")}
        limit, share = limits.share_of_limit(group[0] | sums, machine) or (None, None)
        steps.append(
            {field: group[0][field] for field in fields}
            | {"calls": sums["calls"], "seconds": sums["seconds"]}
            | {"limit": limit, "share_of_limit": share}
        )
    return steps


def _steady(processes: list[_Record]) -> _Record:
    from tensorflow_tenon._profile import limits  # This needs NumPy, which TensorFlow brings.

    kernels = [kernel for process in processes for kernel in process["kernels"]]
    work = [kernel for kernel in kernels if kind_of(kernel["op"]) <= Kind.PYTHON]
    seconds = _total(processes, "steady_seconds")
    routes = {route: _total(k for k in work if k["route"] == route) for route in ROUTES}
    for name, kind in {"waiting_for_input": Kind.INPUT, "waiting": Kind.WAIT}.items():
        routes[name] = _total(kernel for kernel in kernels if kind_of(kernel["op"]) == kind)
    routes["overhead"] = max(0, seconds - sum(routes.values()))
    fastest = max(processes, key=lambda process: process["peak_flops"])
    threads = fastest["threads"]
    machine = limits.Machine(threads, fastest["peak_flops"], limits.measure_bandwidth(threads))
    return {
        "seconds": seconds,
        "includes_setup": not processes[0]["repeats"],
        "calls": [
            {"name": name, **figures}
            for process in processes
            for name, figures in process["calls"].items()
        ],
        "routes": routes,
        "eager_seconds": _total(kernel for kernel in work if kernel["is_eager"]),
        "layers": _layers(work),
        "untuned": _untuned(work),
        "tuned": _tuned(work, machine),
        "machine": machine._asdict(),
    }


def summarize(log: str) -> _Record | None:
    """Returns None if no op ran."""
    totals = _trace.parse_totals(log)
    ops = [*_trace.records(totals, on_cpu=False), *_trace.records(totals, on_cpu=True)]
    if not ops:
        return None
    result: _Record = {"processes": 0} | dict.fromkeys(
        ["seconds", "unrecorded_seconds", "setup", "steady"]
    )
    processes = [process for process in _calls.read_log(log) if process["kernels"]]
    # A helper that repeats nothing has no steady state to add to that of the others.
    if processes := [process for process in processes if process["repeats"]] or processes:
        seconds, unrecorded = (_total(processes, f) for f in ("seconds", "unrecorded_seconds"))
        steady = _steady(processes)
        result = {
            "processes": len(processes),
            "seconds": seconds,
            "unrecorded_seconds": unrecorded,
            "setup": {
                "seconds": seconds - unrecorded - steady["seconds"],
                "import_seconds": _total(processes, "import_seconds"),
                "first_calls_seconds": _total(processes, "first_calls_seconds"),
            },
            "steady": steady,
        }
    return result | {
        "ops": [op._asdict() | {"waits": Kind.INPUT <= kind_of(op.op) <= Kind.CALL} for op in ops],
        "bytes_copied": _trace.bytes_copied(totals),
    }

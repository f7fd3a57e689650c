"""A profile as text: a summary that fits a screen, and tables of all ops."""

from typing import Any

from tensorflow_tenon import _columns, _trace
from tensorflow_tenon._profile.summary import ROUTES

_Record = dict[str, Any]

_MOST_CALLS, _MOST_LAYERS, _MOST_UNTUNED, _MOST_TUNED = 2, 5, 3, 4
_NAME_WIDTH = 44
# Of the steady state: what is worth a line, and what is worth a remark.
_NOTABLE, _LARGE = 0.01, 0.25
_MEANINGS = {
    "tuned": ("tuned", "Tenon's kernels"),
    "host": ("host", "TensorFlow's kernels, on the device"),
    "xla": ("xla", "functions that XLA compiled"),
    "cpu": ("cpu", "TensorFlow's kernels, on its CPU device"),
    "waiting_for_input": ("input", "waiting for the input pipeline"),
    "waiting": ("waiting", "for another device, worker or thread"),
    "overhead": ("overhead", "Python, TensorFlow's dispatch, and planning"),
}


def _short(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"


def _layer(name: str) -> str:
    return _short(name or "(no layer)")


def _section(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> list[str]:
    """Takes the heading as the first row, and indents the others."""
    body = [[f"  {first}", *rest] for first, *rest in rows[1:]]
    return ["", *_columns.aligned([rows[0], *body], left)] if body else []


def _overview(profile: _Record) -> list[str]:
    setup, steady = profile["setup"], profile["steady"]
    summed = f", summed over {profile['processes']} processes" * (profile["processes"] > 1)
    lines = [f"tenon profile: {profile['seconds']:.1f} s{summed}"]
    if steady["includes_setup"]:
        return [
            *lines,
            f"  Nothing ran twice, so the {steady['seconds']:.2f} s from the first op to the last"
            " include set-up.",
        ]
    imports, firsts = setup["import_seconds"], setup["first_calls_seconds"]
    rest = max(0, setup["seconds"] - imports - firsts)
    rows = [
        [
            "  set-up",
            f"{setup['seconds']:.2f} s",
            f"imports {imports:.1f} s, first calls {firsts:.1f} s, the rest {rest:.1f} s",
        ],
        ["  steady state", f"{steady['seconds']:.2f} s", ""],
    ]
    for number, call in enumerate(steady["calls"][:_MOST_CALLS]):
        rows += [["", "", ""]] * (number > 0)
        rows[-1][2] = (
            f"{_short(call['name'])}, {call['count']} times, {call['ms']:.2f} ms when warm"
        )
    if unrecorded := profile["unrecorded_seconds"]:
        rows.append(["  not recorded", f"{unrecorded:.2f} s", "after the timeline was full"])
    return lines + _columns.aligned(rows, (0, 2))


def _routes(steady: _Record) -> list[str]:
    routes, whole = steady["routes"], steady["seconds"]
    work = sum(routes[route] for route in ROUTES)
    rows = [["Where the time goes", "of all", "of work", ""]]
    for key, (name, meaning) in _MEANINGS.items():
        if key == "tuned" or routes[key] >= _NOTABLE / 2 * whole:
            of_work = f"{routes[key] / work:.0%}" if key in ROUTES and work else ""
            rows.append([name, f"{routes[key] / whole:.0%}", of_work, meaning])
    lines = _section(rows, (0, 3))
    if steady["includes_setup"]:
        return lines
    if routes["overhead"] >= _LARGE * whole:
        lines.append(
            "  Ops run eagerly, one at a time. Put the step in a tf.function, so that they fuse."
            if steady["eager_seconds"] > work / 2
            else "  Tenon cannot shorten the time between kernels. Try larger batches."
        )
    if routes["waiting_for_input"] >= _LARGE * whole:
        lines.append("  The model waits for its data. Try cache() and prefetch() on the dataset.")
    return lines


def _slowest_layers(steady: _Record) -> list[str]:
    rows = [
        [
            _layer(layer["name"]),
            f"{layer['seconds'] / steady['seconds']:.0%}",
            f"{layer['tuned_seconds'] / layer['seconds']:.0%}",
        ]
        for layer in steady["layers"][:_MOST_LAYERS]
        if layer["seconds"] >= _NOTABLE * steady["seconds"]
    ]
    has_names = any(layer["name"] for layer in steady["layers"])
    return _section([["Slowest layers", "of all", "tuned"], *rows]) if has_names else []


def _untuned(steady: _Record) -> list[str]:
    least = _NOTABLE * steady["seconds"]
    ops = [op for op in steady["untuned"][:_MOST_UNTUNED] if op["seconds"] >= least]
    if not ops:
        return ["", f"No untuned op takes {_NOTABLE:.0%} of the time."]
    rows = [
        [
            _layer(first) + f" and {len(others)} more" * bool(others),
            _short(op["op"]),
            f"{op['seconds'] / steady['seconds']:.0%}",
            op["reason"],
        ]
        for op in ops
        for first, *others in [op["layers"]]
    ]
    blank, heading, *lines = _section([["Not tuned", "op", "of all", "reason"], *rows], (0, 1, 3))
    pairs = ((line, f"      {op['advice']}") for line, op in zip(lines, ops, strict=True))
    return [blank, heading, *(line for pair in pairs for line in pair)]


def _tuned(steady: _Record) -> list[str]:
    rows = [
        [
            _layer(step["layer"]),
            step["op"],
            f"{step['seconds'] / steady['seconds']:.0%}",
            *([f"{step['share_of_limit']:.0%}", step["limit"]] if step["limit"] else ["-"]),
        ]
        for step in steady["tuned"][:_MOST_TUNED]
        if step["seconds"] >= _NOTABLE * steady["seconds"]
    ]
    return _section([["Slowest tuned steps", "op", "of all", "of limit", ""], *rows], (0, 1, 4))


def summary(profile: _Record) -> list[str]:
    if not (steady := profile["steady"]):
        return ["tenon profile: there is no summary, as no op did any work on the device."]
    sections = (_routes, _slowest_layers, _untuned, _tuned)
    return [*_overview(profile), *(line for section in sections for line in section(steady))]


def tables(profile: _Record) -> list[str]:
    lines = ["", "All ops, with set-up. They run side by side, so their times may overlap."]
    for place, on_cpu in {"the device": False, "the CPU": True}.items():
        ops = [op for op in profile["ops"] if (op["route"] == "cpu") == on_cpu]
        if not ops:
            lines += ["", f"on {place}: nothing"]
            continue
        ops.sort(key=lambda op: op["waits"])
        rows = _trace.table([_trace.OpRecord(*map(op.get, _trace.OpRecord._fields)) for op in ops])
        if waits := sum(op["waits"] for op in ops):
            rows.insert(-waits, "waiting for other ops, which is not work:")
        lines += ["", f"on {place}:", *rows]
    return [*lines, "", _trace.copies(profile["bytes_copied"])]

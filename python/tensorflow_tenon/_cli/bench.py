"""usage: tenon bench [standard | everyday | NAME | MODEL]... [FLAG...]
       tenon bench [FLAG...] SCRIPT.py [ARGUMENT...]
       tenon bench [FLAG...] -m MODULE [ARGUMENT...]

Times models or a script on stock TensorFlow and on Tenon, in separate processes that take turns.
Stock is the faster of oneDNN off and on. Tenon runs as installed, with oneDNN at its default:
TF_ENABLE_ONEDNN_OPTS in your environment is ignored. A side that has lost is stopped early.

A SCRIPT runs unchanged, once on each of the three sides, with its output hidden. The table has its
whole time, the warm time of each step or function that it repeats, and its peak memory. Whatever
follows its name is its own, so flags come first.

A MODEL is a .keras or .h5 file, a SavedModel, or a frozen graph (.pb or .pbtxt). It is timed in
inference, on random inputs or those of --inputs, and its outputs must agree with stock's.

With no argument it runs both suites, in about twenty minutes:
  standard   ten Keras models, in inference or training
  everyday   sixteen whole programs, such as text generation and custom training loops

An everyday program fixes its own sizes and how it is compiled. So --xla and --openvino add no
side to it, and --batch_factor refuses it; with no argument, --batch_factor runs `standard` alone.

Exit status: 0, or 1 if Tenon or stock failed or they disagreed, or 2 for wrong usage, or 130 after
an interrupt, which prints the results so far.
"""

import importlib.util
import json
import math
import shlex
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tqdm
from absl import app, flags

from tensorflow_tenon import _model_files
from tensorflow_tenon._bench import (
    files,
    programs,
    report,
    script_report,
    scripts,
    sides,
    suites,
    workloads,
)
from tensorflow_tenon._cli import script

_JSON = flags.DEFINE_bool("json", False, "Print JSON, not a table.")
_XLA = flags.DEFINE_bool(
    "xla", False, "Also time stock with jit_compile=True. Skips everyday programs."
)
_OPENVINO = flags.DEFINE_bool(
    "openvino", False, "Also time inference on OpenVINO, in float32. Skips everyday programs."
)
_ROUNDS = flags.DEFINE_integer(
    "rounds",
    7,
    "Turns that each side takes. A script runs once unless this is given.",
    lower_bound=1,
)
_SECONDS = flags.DEFINE_float(
    "seconds", 0.5, "The length of a turn.", lower_bound=0, upper_bound=3600
)
_LIMIT = flags.DEFINE_float(
    "limit",
    180,
    "Seconds for a side to start, and for each turn. A script has no limit unless this is given.",
    lower_bound=0,
    upper_bound=86400,
)
_BATCH_FACTOR = flags.DEFINE_integer(
    "batch_factor",
    1,
    "Multiplies the batch, which is 1 for your own model. Not for everyday programs.",
    lower_bound=1,
)
_SHAPE = flags.DEFINE_multi_string(
    "shape",
    [],
    "[NAME=]SIZES of your model's input, with the batch, as in ids=8,256. With no name, it is for"
    " every input that it fits. Sizes left open are 1 for the batch, 224 for images, or else 128.",
)
_INPUTS = flags.DEFINE_string(
    "inputs", None, "A .npz file with a batch for your model, by input name, or a .npy file."
)
_CUSTOM_OBJECTS = flags.DEFINE_multi_string(
    "custom_objects", [], "A Python file or module that defines your model's custom layers."
)
_SAFE_MODE = flags.DEFINE_bool(
    "safe_mode", True, "Refuse a Keras file that holds Python code, as a Lambda layer does."
)
_FOR_FILES = (_SHAPE, _INPUTS, _CUSTOM_OBJECTS, _SAFE_MODE)
_INTERRUPTED = 128 + signal.SIGINT


def _runs_script(leading_flags: list[str], rest: list[str]) -> bool:
    first = next((argument for argument in rest if argument != "--"), "")
    return "-m" in leading_flags or first.lower().endswith(".py")


FLAGS_COME_FIRST = _runs_script


def _refuse_any(holders: Iterable[flags.FlagHolder[Any]], reason: str) -> None:
    for holder in holders:
        if holder.present:
            raise app.UsageError(f"--{holder.name} {reason}")


def _check(name: str) -> None:
    if name in programs.PROGRAMS and _BATCH_FACTOR.value != 1:
        raise app.UsageError(f"--batch_factor cannot scale '{name}', whose sizes are fixed")
    if name in programs.PROGRAMS or name in workloads.WORKLOADS:
        _refuse_any(_FOR_FILES, f"is for your own model, and '{name}' is built in")
        return
    if name.endswith(".py"):
        raise app.UsageError(f"a script comes first, and without models: tenon bench {name}")
    try:
        kind, exists = _model_files.format_of(Path(name)), Path(name).exists()
    except OSError as error:
        raise app.UsageError(f"cannot read {name}: {error.strerror}") from error
    if not kind and exists:
        raise app.UsageError(f"'{name}' is not {files.FORMATS}, or a script (.py)")
    if not kind and (Path(name).suffix or "/" in name):
        raise app.UsageError(f"there is no file {name}")
    if not kind:
        known = ", ".join([*suites.SUITES, *workloads.WORKLOADS, *programs.PROGRAMS])
        raise app.UsageError(f"'{name}' is not {files.FORMATS}, or one of: {known}")


def _options() -> files.Options:
    if _SHAPE.present or _INPUTS.present:
        _refuse_any([_BATCH_FACTOR], "does not go with --shape or --inputs, which set the batch")
    given = [_INPUTS.value, *(name for name in _CUSTOM_OBJECTS.value if name.endswith(".py"))]
    for name in given:
        if name is not None and not Path(name).is_file():
            raise app.UsageError(f"there is no file {name}")
    try:
        shapes = tuple(map(files.parse_shape, _SHAPE.value))
    except ValueError as error:
        raise app.UsageError(str(error)) from error
    return files.Options(shapes, _INPUTS.value, tuple(_CUSTOM_OBJECTS.value), _SAFE_MODE.value)


def _require(packages: list[str]) -> None:
    for package in packages:
        if not importlib.util.find_spec(package):
            raise app.UsageError(f"this needs the package {package}, which is not installed")


def _sides_of(name: str) -> list[str]:
    trains = name in workloads.WORKLOADS and name.startswith("train")
    is_model = name not in programs.PROGRAMS
    extras = {
        "xla": _XLA.value and is_model,
        "openvino": _OPENVINO.value and is_model and not trains,
    }
    return [side for side in sides.SIDES if extras.get(side, True)]


def _bench_models(arguments: list[str]) -> int:
    chosen = arguments or (list(suites.SUITES) if _BATCH_FACTOR.value == 1 else ["standard"])
    names = [name for choice in chosen for name in suites.SUITES.get(choice, [choice])]
    for name in names:
        _check(name)
    options = _options()
    _require(["tensorflow"] + ["openvino"] * _OPENVINO.value)
    from tensorflow_tenon._bench import compare, turns  # These need NumPy.

    settings = turns.Settings(
        _ROUNDS.value, _SECONDS.value, _LIMIT.value, _BATCH_FACTOR.value, options
    )
    total = sum(len(_sides_of(name)) for name in names) * (settings.rounds + 1)
    results: list[dict[str, Any]] = []
    status = 0
    try:
        with tqdm.tqdm(total=total, unit="turn", disable=None, leave=False) as bar:
            for number, name in enumerate(names, 1):
                bar.set_description(name)
                results.append(compare.compare(name, _sides_of(name), settings, bar.update))
                if len(names) > 1:  # A log gets these lines too, unlike the bar.
                    bar.write(f"[{number}/{len(names)}] {report.progress(results[-1])}", sys.stderr)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    print(json.dumps(results, indent=1) if _JSON.value else report.table(results))
    return status or (0 if all(map(report.is_sound, results)) else 1)


def _bench_script(argv: list[str]) -> int:
    _refuse_any([_XLA, _OPENVINO, _SECONDS, _BATCH_FACTOR, *_FOR_FILES], "is not for a script")
    command = script.command(argv)
    _require(["tensorflow"])
    # The script has a session of its own, so that all its processes can be stopped.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        result = scripts.compare(
            shlex.join(argv[1:]),
            command,
            _ROUNDS.value if _ROUNDS.present else 1,
            _LIMIT.value if _LIMIT.present else math.inf,
            lambda line: print(line, file=sys.stderr),
        )
    except KeyboardInterrupt:
        return _INTERRUPTED
    print(json.dumps([result], indent=1) if _JSON.value else script_report.table(result))
    return 0 if script_report.is_sound(result) else 1


def main(argv: list[str]) -> int:
    if script.is_module() or _runs_script([], argv[1:]):
        return _bench_script(argv)
    return _bench_models(argv[1:])

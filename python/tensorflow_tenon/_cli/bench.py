"""usage: tenon bench [standard | everyday | NAME | MODEL.keras | SAVED_MODEL_FOLDER]...

Times each model on stock TensorFlow and on Tenon, in separate processes that take turns, and
checks that the outputs agree. Stock is the faster of oneDNN off and on. Tenon runs as installed,
with oneDNN at its default: TF_ENABLE_ONEDNN_OPTS in your environment is ignored.

With no argument it runs both suites, in about twenty minutes:
  standard   ten Keras models, in inference or training
  everyday   sixteen whole programs, such as text generation and custom training loops
Your own model is timed in inference, on random inputs.

An everyday program fixes its own sizes and how it is compiled. So --xla and --openvino add no
side to it, and --batch_factor refuses it; with no argument, --batch_factor runs `standard` alone.

Exit status: 0, or 1 if Tenon or stock failed or they disagreed, or 2 for wrong usage.
"""

import importlib.util
import json
from pathlib import Path

import tqdm
from absl import app, flags

from tensorflow_tenon._bench import programs, suites, workloads

_JSON = flags.DEFINE_bool("json", False, "Print JSON, not a table.")
_XLA = flags.DEFINE_bool(
    "xla", False, "Also time stock with jit_compile=True. Skips everyday programs."
)
_OPENVINO = flags.DEFINE_bool(
    "openvino", False, "Also time inference on OpenVINO, in float32. Skips everyday programs."
)
_ROUNDS = flags.DEFINE_integer("rounds", 7, "Turns that each side takes.", lower_bound=1)
_SECONDS = flags.DEFINE_float(
    "seconds", 0.5, "The length of a turn.", lower_bound=0, upper_bound=3600
)
_LIMIT = flags.DEFINE_float(
    "limit",
    180,
    "Seconds for a side to start, and for each turn.",
    lower_bound=0,
    upper_bound=86400,
)
_BATCH_FACTOR = flags.DEFINE_integer(
    "batch_factor",
    1,
    "Multiplies the batch, which is 1 for your own model. Not for everyday programs.",
    lower_bound=1,
)


def _check(name: str) -> None:
    path = Path(name)
    is_model = path.suffix == ".keras" and path.is_file() or any(path.glob("saved_model.pb*"))
    if name in programs.PROGRAMS:
        if _BATCH_FACTOR.value != 1:
            raise app.UsageError(f"--batch_factor cannot scale '{name}', whose sizes are fixed")
    elif name not in workloads.WORKLOADS and not is_model:
        known = ", ".join([*suites.SUITES, *workloads.WORKLOADS, *programs.PROGRAMS])
        raise app.UsageError(f"'{name}' is not a .keras file, a SavedModel, or one of: {known}")


def main(argv: list[str]) -> int:
    chosen = argv[1:] or (list(suites.SUITES) if _BATCH_FACTOR.value == 1 else ["standard"])
    names = [name for choice in chosen for name in suites.SUITES.get(choice, [choice])]
    for name in names:
        _check(name)
    for package in ["tensorflow"] + ["openvino"] * _OPENVINO.value:
        if not importlib.util.find_spec(package):
            raise app.UsageError(f"this needs the package {package}, which is not installed")
    from tensorflow_tenon._bench import compare, report  # These need NumPy.

    def sides(name: str) -> list[str]:
        trains = name in workloads.WORKLOADS and name.startswith("train")
        is_model = name not in programs.PROGRAMS
        extras = {
            "xla": _XLA.value and is_model,
            "openvino": _OPENVINO.value and is_model and not trains,
        }
        return [side for side in compare.SIDES if extras.get(side, True)]

    settings = compare.Settings(_ROUNDS.value, _SECONDS.value, _LIMIT.value, _BATCH_FACTOR.value)
    results = []
    with tqdm.tqdm(
        total=sum(len(sides(n)) for n in names) * (settings.rounds + 1),
        unit="turn",
        disable=None,
        leave=False,
    ) as bar:
        for name in names:
            bar.set_description(name)
            results.append(compare.compare(name, sides(name), settings, bar.update))
    print(json.dumps(results, indent=1) if _JSON.value else report.table(results))
    return 0 if all(map(report.is_sound, results)) else 1

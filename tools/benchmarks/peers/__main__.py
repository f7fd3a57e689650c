"""Times the workloads of `tenon bench` on stock, Tenon, PyTorch and Keras on JAX, in one table.

  peers [standard | everyday | NAME]... --output=FILE.json --pytorch=FOLDER --jax=FOLDER

A FOLDER holds packages for this Python, as `pip install --target` makes it. A peer runs only if
its folder is given. The JSON is that of `tenon bench --json`, and is saved after each workload.

The exit status is 1 if a side failed, Tenon disagreed with stock, or PyTorch's network differed.
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from absl import app, flags

from tensorflow_tenon._bench import report, suites, turns
from tools.benchmarks.peers import comparison, table

_OUTPUT = flags.DEFINE_string("output", None, "The JSON file to write.", required=True)
_UPDATE = flags.DEFINE_bool("update", False, "Keep that file's results for the other workloads.")
_FOLDERS = {
    peer: flags.DEFINE_string(peer, None, f"A folder with {' and '.join(packages)}.")
    for peer, packages in comparison.PACKAGES.items()
}
_ROUNDS = flags.DEFINE_integer("rounds", 7, "Turns that each side takes.", lower_bound=1)
_SECONDS = flags.DEFINE_float("seconds", 0.3, "The length of a turn.", lower_bound=0)
_LIMIT_SECONDS = 180  # For a side to start, and for each turn.
_NAMES = [name for suite in suites.SUITES.values() for name in suite]


def _path(given: str) -> Path:
    return Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), given).expanduser().absolute()


def _folders() -> dict[str, str]:
    folders = {peer: _path(flag.value) for peer, flag in _FOLDERS.items() if flag.value}
    for peer, folder in folders.items():
        for package in comparison.PACKAGES[peer]:
            if not (folder / package).is_dir():
                raise app.UsageError(f"--{peer}: {folder} has no package {package}")
    return {peer: str(folder) for peer, folder in folders.items()}


def _read(path: Path) -> dict[str, dict[str, Any]]:
    try:
        return {result["name"]: result for result in json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise app.UsageError(f"--update cannot read results from {path}: {error}") from error


def _in_order(results: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return [results[name] for name in _NAMES if name in results]


def main(argv: list[str]) -> int:
    names = [name for choice in argv[1:] or _NAMES for name in suites.SUITES.get(choice, [choice])]
    if unknown := [name for name in names if name not in _NAMES]:
        raise app.UsageError(
            f"'{unknown[0]}' is not one of: {', '.join([*suites.SUITES, *_NAMES])}"
        )
    folders, output = _folders(), _path(_OUTPUT.value)
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise app.UsageError(f"cannot write {output}")
    results = _read(output) if _UPDATE.value else {}
    settings = turns.Settings(_ROUNDS.value, _SECONDS.value, _LIMIT_SECONDS, batch_factor=1)
    for number, name in enumerate(names, 1):
        start = time.monotonic()
        results[name] = comparison.run(name, folders, settings)
        output.write_text(json.dumps(_in_order(results), indent=1))
        progress = f"{report.progress(results[name])} ({time.monotonic() - start:.0f} s)"
        print(f"[{number}/{len(names)}] {progress}", file=sys.stderr)
        for problem in table.problems(results[name]):
            print(problem, file=sys.stderr)
    print(table.markdown(_in_order(results)))
    return int(any(map(table.problems, results.values())))


if __name__ == "__main__":
    app.run(main)

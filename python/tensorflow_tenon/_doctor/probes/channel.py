"""A probe's side of children.py: each record is on disk before the next step can crash."""

import ctypes
import dataclasses
import importlib
import json
import os
import resource
import sys
from typing import Any
from unittest import mock

import _tensorflow_tenon_imports
from tensorflow_tenon._doctor.report import Finding

REINSTALL = "Reinstall TensorFlow in a fresh environment."

_log = _step = ""
_modules: set[str] = set()


def _send(record: dict[str, Any]) -> None:
    with open(_log, "a") as file:
        file.write(json.dumps(record) + "\n")


def step(name: str, fix: str) -> None:
    """Names what comes next, and what to do if the process does not get past it."""
    global _step
    # A loop that repeats one step makes no progress, and so must run into the time limit.
    if name != _step:
        _send({"step": name, "fix": fix})
    _step = name


def _note_import(event: str, arguments: tuple[Any, ...]) -> None:
    """Each new module is progress, so that a slow import is not taken for a hang."""
    if event == "import" and arguments[0] not in _modules:
        _modules.add(arguments[0])
        _send({"module": arguments[0]})


def fact(name: str, value: str) -> None:
    _send({"fact": name, "value": value})


def fault(code: str, cause: str, evidence: list[str], fix: str) -> None:
    _send(dataclasses.asdict(Finding(code, cause, evidence, fix)))


def warning(code: str, cause: str, evidence: list[str], fix: str) -> None:
    _send(dataclasses.asdict(Finding(code, cause, evidence, fix, "warning")))


def import_bare_tensorflow() -> Any:
    """Imports TensorFlow with none of the installed plugins, and without Tenon's ops."""
    step("import tensorflow, with no plugin", REINSTALL)
    os.environ.pop("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", None)
    sys.meta_path[:] = [f for f in sys.meta_path if f is not _tensorflow_tenon_imports._Finder]
    exists = os.path.exists

    def exists_unless_plugins(path: Any) -> bool:
        return not str(path).endswith("tensorflow-plugins") and exists(path)

    with mock.patch("os.path.exists", exists_unless_plugins):
        return importlib.import_module("tensorflow")


def load_native_tensorflow(folder: str) -> list[ctypes.CDLL]:
    """Loads TensorFlow's two libraries alone, in a fraction of the import's time."""
    step("load TensorFlow's libraries", REINSTALL)
    names = ("libtensorflow_framework.so.2", "libtensorflow_cc.so.2")
    return [ctypes.CDLL(os.path.join(folder, name)) for name in names]


def load_plugin(path: str) -> None:
    """Does what `import tensorflow` does for each file in a plugin folder."""
    loader = importlib.import_module("tensorflow.python.framework.load_library")
    loader.load_library(path)
    loader.load_pluggable_device_library(path)


def main() -> None:
    global _log
    _log, probe, *arguments = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.addaudithook(_note_import)
    try:
        importlib.import_module(f"{__package__}.{probe}").main(*arguments)
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {str(error).strip()}")
    step("exit", "Look at the library's static destructors, and at threads that it leaves running.")

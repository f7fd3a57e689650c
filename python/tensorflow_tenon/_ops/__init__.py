"""Loads the library of Tenon's ops that was built for the running TensorFlow."""

import functools
import importlib
import os
import threading
from typing import Any

_LIBRARIES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "lib")
_NAME = "libtenon_ops.so"
_lock = threading.Lock()


def _path(version: str) -> str:
    return os.path.join(_LIBRARIES, ".".join(version.split(".")[:2]), _NAME)


@functools.cache
def _load() -> str | None:
    """Registers the ops and their gradients, or returns why it cannot."""
    tf = importlib.import_module("tensorflow")
    version = getattr(tf, "__version__", "of unknown version")
    if not os.path.exists(_path(version)):
        releases = sorted(os.listdir(_LIBRARIES)) if os.path.isdir(_LIBRARIES) else []
        built = " ".join(release for release in releases if os.path.exists(_path(release)))
        if not built:
            return f"{_NAME} is missing from {_LIBRARIES}; reinstall tensorflow-tenon"
        return f"TensorFlow {version} is not supported; install one of these releases: {built}"
    try:
        tf.load_library(_path(version))
        importlib.import_module(f"{__name__}.gradients")
    except Exception as error:
        return f"they did not load into TensorFlow {version} ({error}); reinstall tensorflow-tenon"
    return None


def register() -> bool:
    """Registers the ops, once, and returns whether they are there.

    It ends every `import tensorflow`, so it neither raises nor spends time on Python wrappers.
    """
    return _load() is None


@functools.cache
def library() -> Any:
    """Returns the module of the raw ops.

    Raises:
        RuntimeError: There is no library that this TensorFlow can load.
    """
    tf = importlib.import_module("tensorflow")
    with _lock:
        if problem := _load():
            raise RuntimeError(f"Tenon's ops are unavailable: {problem}")
        return tf.load_op_library(_path(tf.__version__))

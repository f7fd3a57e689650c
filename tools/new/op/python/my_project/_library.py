"""Loads the library built for the installed TensorFlow, whose ABI changes with every release."""

from pathlib import Path
from typing import Any

import tensorflow as tf

_FOLDER = Path(__file__).with_name("lib")
_FILE = "libmy_project_ops.so"


def load() -> Any:
    """Returns the module of the raw ops.

    Raises:
        ImportError: There is no library for this release of TensorFlow.
    """
    releases = sorted(path.parent.name for path in _FOLDER.glob(f"*/{_FILE}"))
    if not releases:
        raise ImportError(f"{_FOLDER} has no {_FILE}; install my-project with pip, which builds it")
    release = ".".join(tf.__version__.split(".")[:2])
    if release not in releases:
        raise ImportError(
            f"my-project does not support TensorFlow {tf.__version__}; "
            f"install one of these releases: {' '.join(releases)}"
        )
    return tf.load_op_library(str(_FOLDER / release / _FILE))

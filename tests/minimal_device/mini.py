"""Runs programs beside a build of MINI. A plugin can be loaded only as TensorFlow is imported."""

import importlib.metadata
import os
import unittest
from pathlib import Path

from tests.support import processes

ROOT = Path(__file__).absolute().parents[2]
PLUGIN = "examples/minimal_device/libmini.so"


def is_supported():
    """Whether the installed TensorFlow exports the C functions for variables."""
    name = importlib.metadata.packages_distributions()["tensorflow"][0]
    return tuple(map(int, importlib.metadata.version(name).split(".")[:2])) >= (2, 22)


def built(path):
    """Returns a file that Bazel builds, or skips the test."""
    if not (ROOT / path).exists():
        assert "TEST_SRCDIR" not in os.environ, f"{path} is missing from the test's data"
        raise unittest.SkipTest(f"needs {path}: run this test with tools/bazel")
    return ROOT / path


def settings(plugin):
    """Returns the environment variables that give TensorFlow this plugin and no other."""
    return {
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(built(plugin)),
        "MINI_DELAY_US": "200",
        "TENON": "off",
        # With oneDNN, the CPU's Conv2D gives an empty batch the wrong shape.
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_CPP_MIN_LOG_LEVEL": "2",
    }


def run(plugin, code, *, check=True, **variables):
    return processes.run_python(code, check=check, **(settings(plugin) | variables))

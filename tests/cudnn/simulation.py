"""Starts processes whose TensorFlow has the simulated GPU, and steers it from inside them."""

import contextlib
import ctypes
import functools
import importlib.metadata
import os
import unittest
from pathlib import Path

FOLDER = Path(__file__).absolute().with_name("simulator")
LIBRARY = FOLDER / "libsimulator.so"


def settings(libraries, cuda_stream=True):
    """Returns the environment variables. `libraries` is a folder for `install_cudnn`."""
    if not LIBRARY.exists():
        assert "TEST_SRCDIR" not in os.environ, f"{LIBRARY} is missing from the test's data"
        raise unittest.SkipTest("needs the simulator: run this test with tools/bazel")
    package = importlib.metadata.packages_distributions()["tensorflow"][0]
    release = ".".join(importlib.metadata.version(package).split(".")[:2])
    return {
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(LIBRARY),
        "LD_PRELOAD": str(FOLDER / release / "libnative_stream.so") if cuda_stream else "",
        "LD_LIBRARY_PATH": libraries,
        # Work on a wrong stream would otherwise tend to finish in time.
        "MINI_DELAY_US": "100",
        "CUDA_VISIBLE_DEVICES": "",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_CPP_MIN_LOG_LEVEL": "2",
    }


def install_cudnn():
    Path(os.environ["LD_LIBRARY_PATH"], "libcudnn.so.9").symlink_to(LIBRARY)


@functools.cache
def simulator():
    """Returns the functions of simulator/state.h. TensorFlow must have been imported."""
    library = ctypes.CDLL(str(LIBRARY))
    library.simulator_get.restype = ctypes.c_int64
    library.simulator_set.argtypes = [ctypes.c_char_p, ctypes.c_int64]
    return library


def get(name):
    return simulator().simulator_get(name.encode())


def inject(function, result, skip=0):
    simulator().simulator_inject(function.encode(), result, skip)


@contextlib.contextmanager
def setting(**numbers):
    for name, value in numbers.items():
        simulator().simulator_set(name.encode(), value)
    try:
        yield
    finally:
        for name in numbers:
            simulator().simulator_set(name.encode(), 0)


@contextlib.contextmanager
def counting(*names):
    """Yields a dictionary, which gets each counter's rise when the block ends."""
    rises, before = {}, {name: get(name) for name in names}
    yield rises
    rises.update({name: get(name) - before[name] for name in names})

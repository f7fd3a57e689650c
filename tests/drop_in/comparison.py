"""Runs a function on stock TensorFlow and on Tenon, each in its own process, and compares."""

import concurrent.futures
import functools
import itertools
import os
import sys
import tempfile

import numpy as np
import tensorflow as tf

import tensorflow_tenon
from tests.support import processes

# Where a tuned kernel or oneDNN took part: a share of the largest value, by the size of the type.
_TOLERANCES = {2: 2e-2, 4: 2e-5, 8: 1e-12}


def data(*shape, dtype="float32", seed=0):
    """Returns normal values that are the same in every process."""
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def outcome(function, *arguments, **keywords):
    """Returns the function's result, or the name of the exception that it raised."""
    try:
        return plain(function(*arguments, **keywords))
    except Exception as error:
        return f"raised {type(error).__name__}"


def plain(value):
    """Turns tensors of every kind into NumPy's values, within lists and dictionaries."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices):
        return plain(tf.nest.flatten(value, expand_composites=True))
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return np.asarray(value.numpy()) if hasattr(value, "numpy") else value


def assert_same(actual, expected, exact, where="result"):
    """Compares structure, dtypes, shapes and values, with NaNs and infinities in their places."""
    assert type(actual) is type(expected), (
        f"{where}: {actual!r:.60}, but stock has {expected!r:.60}"
    )
    if isinstance(expected, dict | list):
        assert len(actual) == len(expected), where
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key], exact, f"{where}[{key!r}]")
        return
    # Keras gives its float32 losses as Python's floats.
    width = 4 if isinstance(expected, float) else None
    actual, expected = np.asarray(actual), np.asarray(expected)
    inexact = "float" in expected.dtype.name or expected.dtype.kind == "c"
    if expected.dtype.kind not in "SU":
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    if not inexact:
        np.testing.assert_array_equal(actual, expected, where)
        return
    width = width or expected.real.dtype.itemsize
    wide = "complex128" if expected.dtype.kind == "c" else "float64"
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0.05)
    tolerance = 0 if exact else _TOLERANCES.get(width, 0) * scale
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=where)


def _run(function, arguments):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            if keras := sys.modules.get("keras"):
                keras.backend.clear_session(free_memory=False)
                keras.utils.set_random_seed(0)
            tf.random.set_seed(0)
            with tensorflow_tenon.trace() as trace:
                return plain(function(*arguments)), trace
        finally:
            os.chdir(_START)


_START = os.getcwd()


def submit(tenon, function, *arguments, onednn=False):
    """Starts the function, seeded and in an empty folder. The future gives (result, trace)."""
    variables = {"TENON": "auto" if tenon else "off", "TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
    try:
        return processes.worker(**variables).submit(_run, function, arguments)
    except concurrent.futures.BrokenExecutor:  # One crash should fail one test.
        processes.worker.cache_clear()
        return processes.worker(**variables).submit(_run, function, arguments)


def compare(function, *arguments, on_device, onednn=False):
    """Asserts that both sides agree: bit for bit, unless a tuned kernel ran or oneDNN is on.

    `on_device` names, separated by spaces, ops that must have run there. Since fusion may take
    an op's place, a name that ends in `?` is also satisfied by any private op. Returns the trace.
    """
    futures = [submit(tenon, function, *arguments, onednn=onednn) for tenon in (False, True)]
    (expected, stock_trace), (actual, trace) = (future.result() for future in futures)
    assert stock_trace.isa is None and trace.isa is not None
    fused = any(record.op.startswith("_Tenon") for record in trace.ops)
    for op in on_device.split():
        assert trace.routes(op.rstrip("?")) or (fused and op.endswith("?")), f"no {op} in\n{trace}"
    tuned = any(record.route == "tuned" for record in trace.ops)
    assert_same(actual, expected, exact=not (tuned or onednn))
    return trace


def same_as_stock(on_device, cases=((),), onednn=(False, True)):
    """Makes a test method of a static function, which `compare` runs for each case and setting."""

    def decorate(function):
        program = _Program(function)

        def test(self):
            failures = []
            for case, setting in itertools.product(cases, onednn):
                arguments = case if isinstance(case, tuple) else (case,)
                try:
                    compare(program, *arguments, on_device=on_device, onednn=setting)
                except Exception as error:
                    failures.append(
                        f"for {arguments}, with oneDNN {setting}: "
                        f"{type(error).__name__}: {error}{error.__cause__ or ''}"
                    )
            assert not failures, "\n".join(failures)

        test.program = function
        return test

    return decorate


class _Program:
    """Stands for a decorated function, which pickle cannot find under its own name."""

    def __init__(self, function):
        self.module, self.path = function.__module__, function.__qualname__.split(".")

    def __call__(self, *arguments):
        module = __import__(self.module, fromlist=["_"])
        return functools.reduce(getattr, self.path, module).program(*arguments)

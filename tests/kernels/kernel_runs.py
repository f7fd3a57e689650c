"""Runs (op, arguments) cases in whichever process this is. Imports TensorFlow only then."""

from typing import NamedTuple

import numpy as np


class Run(NamedTuple):
    value: object  # An array, or the name of the error's type.
    routes: set
    isa: str


def map_floats(function, arguments):
    """Returns the arguments with `function` applied to each float array."""

    def apply(value):
        if isinstance(value, list):
            return [apply(item) for item in value]
        return function(value) if getattr(value, "dtype", None) == np.float32 else value

    return {name: apply(value) for name, value in arguments.items()}


def _as_one(result):
    """Joins several outputs into one array, of the first one's type."""
    if not isinstance(result, tuple | list):
        return np.array(result)
    return np.concatenate([np.ravel(x) for x in result]).astype(np.array(result[0]).dtype)


def run(cases, dtype="float32"):
    import tensorflow as tf

    import tensorflow_tenon

    runs = []
    for op, arguments in cases:
        held = []

        def to_tensor(array, held=held):
            array = array.astype(dtype)
            held.append((tf.identity(array), array))
            return held[-1][0]

        tensors = map_floats(to_tensor, arguments)
        with tensorflow_tenon.trace() as trace:
            try:
                ordered = [tensors.pop(i) for i in range(len(tensors)) if i in tensors]
                value = _as_one(getattr(tf.raw_ops, op).__wrapped__(*ordered, **tensors))
            except (tf.errors.OpError, ValueError) as error:
                value = type(error).__name__
        for tensor, array in held:
            assert tensor.numpy().tobytes() == array.tobytes(), f"{op} changed its input"
        runs.append(Run(value, trace.routes(op), trace.isa))
    return runs


def run_in_float64(cases):
    return run([(op, map_floats(np.float64, arguments)) for op, arguments in cases])


def run_exactly(cases, dtype):
    """In float64, from inputs that have been rounded to the type."""
    import tensorflow  # noqa: F401  It registers bfloat16.

    return run(
        [(op, map_floats(lambda x: x.astype(dtype).astype("float64"), a)) for op, a in cases]
    )


def describe(op, arguments):
    return f"{op} {map_floats(np.shape, arguments)}"


def tuned_ops():
    import tensorflow  # noqa: F401

    from tensorflow_tenon import _core

    return _core.text(_core.library(), "tenon_tuned_ops").split()

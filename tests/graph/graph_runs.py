"""Runs a function as a graph, in whichever process this is. Imports TensorFlow only then."""

import os
import tempfile
from typing import NamedTuple

import numpy as np

from tests.support import accuracy, processes


class Run(NamedTuple):
    values: object  # A list of arrays, or the name of the error's type.
    calls: dict  # How often each op ran on the device.
    host_ops: set  # Those of them that TensorFlow's own kernels ran.


def run(program, inputs, dtype="float32", static=True):
    """Runs `program(tf, *inputs)` in tf.function. Unless `static`, it is traced with no shapes."""
    import tensorflow as tf

    import tensorflow_tenon

    if not tf.config.list_physical_devices("TENON"):
        # Stock's own fusion fails on a grouped convolution.
        tf.config.optimizer.set_experimental_options({"remapping": False})
    inputs = [x.astype(dtype) if x.dtype == np.float32 else x for x in inputs]
    tensors = [tf.identity(x) for x in inputs]
    signature = [tf.TensorSpec(x.shape if static else None, x.dtype) for x in inputs]
    function = tf.function(lambda *xs: program(tf, *xs), signature, autograph=False)
    with tensorflow_tenon.trace() as trace:
        try:
            values = [y.numpy() for y in tf.nest.flatten(function(*tensors))]
        except tf.errors.OpError as error:
            values = type(error).__name__
    for tensor, array in zip(tensors, inputs, strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, "an input has changed")
    calls = {}
    for record in trace.ops:
        calls[record.op] = calls.get(record.op, 0) + record.calls
    return Run(values, calls, {record.op for record in trace.ops if record.route == "host"})


def untraced(program, inputs):
    """Returns the results and the dump of the plans."""
    import tensorflow as tf

    with tempfile.TemporaryFile("w+") as dump:
        stderr = os.dup(2)
        os.dup2(dump.fileno(), 2)
        results = tf.function(lambda *xs: program(tf, *xs), autograph=False)(*inputs)
        values = [y.numpy() for y in tf.nest.flatten(results)]
        os.dup2(stderr, 2)
        os.close(stderr)
        dump.seek(0)
        return values, dump.read()


def on_tenon(function, *arguments, fusion="on", threads=3):
    settings = {"TF_NUM_INTRAOP_THREADS": str(threads), "TF_ENABLE_ONEDNN_OPTS": "0"}
    worker = processes.worker(TENON="on", TENON_FUSION=fusion, **settings)
    return worker.submit(function, *arguments).result()


def check(program, *inputs, static=True, times=4, scale=1.0, threads=3):
    """Asserts that the results are stock's, and returns how often each op ran on the device."""
    fused = on_tenon(run, program, inputs, "float32", static, threads=threads)
    stock = processes.on_stock(run, program, inputs, "float32", static)
    if isinstance(stock.values, str) or isinstance(fused.values, str):
        assert str(fused.values) == str(stock.values)
        return fused.calls
    exact = processes.on_stock(run, program, inputs, "float64", static)
    for i, arrays in enumerate(zip(fused.values, stock.values, exact.values, strict=True)):
        accuracy.assert_as_accurate(
            *map(np.atleast_1d, arrays), times=times, scale=scale, message=f"output {i}"
        )
        assert arrays[0].shape == arrays[1].shape
    return fused.calls


def normals(*shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.standard_normal(shape), np.float32) for shape in shapes]


def with_gradients(tf, y, *sources):
    return y, tf.gradients(tf.sin(y), list(sources))

"""A model that is ready to be timed, inside a worker process."""

import functools
import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_tenon._bench import arithmetic, files, loading, model_inputs, programs, workloads
from tensorflow_tenon._bench.timing import Enough, repeat


def _flatten(result: Any) -> list[Any]:
    return tf.nest.flatten(result, expand_composites=True)


class Function:
    """Times a function of no arguments. Its outputs are those of the latest step."""

    def __init__(self, step: Callable[[], Any], operations: Callable[[], float | None]) -> None:
        self._step, self.operations = step, operations
        self.owner: object = None  # Keeps the variables of a SavedModel alive.
        self.outputs: list[np.ndarray] = []
        self.types: set[str] = set()  # That a user's model stores or computes in.
        self.inputs: dict[str, Any] | None = None  # Those that a user's model was given.

    def run(self, enough: Enough) -> list[float]:
        times, result = repeat(self._step, enough)
        self.outputs = [np.array(y) for y in _flatten(result) if y is not None]
        return times


class Training(keras.callbacks.Callback):
    """Times the steps of `fit`. Its output is the first step's loss."""

    def __init__(self, model: Any, inputs: np.ndarray, jit: bool | str) -> None:
        super().__init__()
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", loss, jit_compile=jit)
        labels = np.random.default_rng(1).integers(0, workloads.CLASSES, len(inputs), "int32")
        self._data = tf.data.Dataset.from_tensors((inputs, labels)).repeat()
        self._trained = model
        # The two gradients of a product each cost what the product does.
        self.operations = lambda: 3 * arithmetic.count(lambda: model(inputs))
        self.types: set[str] = set()
        self.inputs = None
        self.outputs: list[np.ndarray] = []

    def run(self, enough: Enough) -> list[float]:
        self._times: list[float] = []
        self._enough = enough
        # Closing the last turn's iterator can wait for seconds, which must not fall into a step.
        gc.collect()
        self._trained.fit(
            self._data, steps_per_epoch=1 << 30, callbacks=[self], shuffle=False, verbose=0
        )
        return self._times

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        loss = np.array(logs["loss"])
        self._times.append(time.perf_counter() - self._start)
        self.outputs = self.outputs or [loss]
        self._trained.stop_training = self._enough(self._times)


def _on_openvino(function: Any, inputs: list[np.ndarray], owner: Any) -> Callable[[], Any]:
    import openvino

    specs = [tf.TensorSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    serve = tf.function(
        lambda *xs: {f"y{i:04}": y for i, y in enumerate(tf.nest.flatten(function(*xs)))}
    )
    module = tf.Module()
    module.owner = owner
    options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, serve.get_concrete_function(*specs))
        compiled = openvino.Core().compile_model(folder, "CPU", options)
    request, feed = compiled.create_infer_request(), {f"x{i}": x for i, x in enumerate(inputs)}
    names = [f"y{i:04}" for i in range(len(compiled.outputs))]
    return lambda: list(map(request.infer(feed).__getitem__, names))


def _types_of_graph(graph: Any) -> set[str]:
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    numbers = {value.type for node in nodes for value in node.attr.values() if value.type}
    return {tf.as_dtype(number).name for number in numbers}


def _of_graph(loaded: loading.GraphModel, inputs: list[Any], engine: str) -> Function:
    def call(*xs: Any) -> Any:
        return loaded.call(*map(tf.convert_to_tensor, xs))

    if engine == "openvino":
        return Function(_on_openvino(call, inputs, loaded.owner), lambda: None)
    step = tf.function(call, jit_compile=True) if engine == "xla" else call
    subject = Function(lambda: [y.numpy() for y in _flatten(step(*inputs))], lambda: None)
    subject.owner = loaded
    subject.types = _types_of_graph(loaded.graph.as_graph_def())
    return subject


def _of_keras(loaded: loading.KerasModel, inputs: list[Any], engine: str) -> Function:
    _, model, pack = loaded
    model.compile(jit_compile=True if engine == "xla" else "auto")
    step = functools.partial(model.predict_on_batch, pack(inputs))
    if engine == "openvino":
        return Function(
            _on_openvino(lambda *xs: model(pack(xs)), inputs, [v.value for v in model.variables]),
            lambda: None,
        )
    subject = Function(step, lambda: arithmetic.count(lambda: model(pack(inputs))))
    subject.types = {variable.dtype for variable in model.variables}
    subject.types |= {layer.compute_dtype for layer in model._flatten_layers()}
    return subject


def _of_file(path: Path, batch_factor: int, engine: str, options: files.Options) -> Function:
    loaded = loading.load(path, options)
    arrays = model_inputs.choose(loaded.specs, options, batch_factor)
    # Keras takes strings only as tensors.
    inputs = [tf.constant(x, tf.string) if x.dtype == object else x for x in arrays]
    if isinstance(loaded, loading.KerasModel):
        subject = _of_keras(loaded, inputs, engine)
    else:
        subject = _of_graph(loaded, inputs, engine)
    subject.inputs = model_inputs.describe(loaded.specs, arrays)
    return subject


def load(
    name: str, batch_factor: int, engine: str, options: files.Options = files.DEFAULTS
) -> Function | Training:
    """Builds a workload or loads a file, for the engine "tensorflow", "xla" or "openvino".

    A program is built as it is written, whatever the batch factor and the engine.
    """
    if name in programs.PROGRAMS:
        return Function(programs.build(name), lambda: None)
    keras.utils.set_random_seed(0)
    workload = workloads.WORKLOADS.get(name)
    if not workload:
        return _of_file(Path(name), batch_factor, engine, options)
    model = workload.build(keras)
    (given,) = model.inputs
    shape = (workload.batch * batch_factor, *given.shape[1:])
    x = model_inputs.made_up(shape, given.dtype, workloads.VOCABULARY)
    if name.startswith("train"):
        return Training(model, x, True if engine == "xla" else "auto")
    # Untrained batch norms would shrink the outputs to nothing, which any engine gets right.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(x[: workload.batch], training=True)
    return _of_keras(loading.wrap_keras(model), [x], engine)

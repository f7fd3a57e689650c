"""A model that is ready to be timed, inside a worker process."""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tensorflow_tenon._bench import arithmetic, programs, workloads

# Says, given the times of the steps so far, whether there are enough.
Enough = Callable[[list[float]], bool]


def _example(name: str, shape: Any, dtype: Any, batch: int, limit: int) -> np.ndarray:
    if shape is None or None in shape[1:]:
        raise ValueError(f"input '{name}' has shape {shape}; only its first size may be unknown")
    dtype, rng = tf.as_dtype(dtype), np.random.default_rng(0)
    sizes = [size or batch for size in shape]
    if dtype.is_floating:
        return rng.random(sizes, "float32").astype(dtype.as_numpy_dtype)
    if not dtype.is_integer and not dtype.is_bool:
        raise ValueError(f"input '{name}' is of type {dtype.name}, and only numbers can be made up")
    return rng.integers(0, limit, sizes, "int32").astype(dtype.as_numpy_dtype)


class Function:
    """Times a function of no arguments. Its outputs are those of the latest step."""

    def __init__(self, step: Callable[[], Any], operations: Callable[[], float | None]) -> None:
        self._step, self.operations = step, operations
        self.owner: object = None  # Keeps the variables of a SavedModel alive.
        self.outputs: list[np.ndarray] = []
        self.types: set[str] = set()  # That a user's model stores or computes in.

    def run(self, enough: Enough) -> list[float]:
        times: list[float] = []
        while not times or not enough(times):
            start = time.perf_counter()
            result = self._step()
            times.append(time.perf_counter() - start)
        self.outputs = [np.array(value) for value in tf.nest.flatten(result)]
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
        self.outputs: list[np.ndarray] = []

    def run(self, enough: Enough) -> list[float]:
        self._times: list[float] = []
        self._enough = enough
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


def _saved_model(path: str, batch: int, engine: str) -> Function:
    loaded = tf.saved_model.load(path)
    if not loaded.signatures:
        raise ValueError("the SavedModel has no signature to call")
    signature = loaded.signatures.get("serving_default") or next(iter(loaded.signatures.values()))
    specs = signature.structured_input_signature[1]
    shapes = {name: None if s.shape.rank is None else tuple(s.shape) for name, s in specs.items()}
    inputs = [_example(name, shapes[name], spec.dtype, batch, 2) for name, spec in specs.items()]

    def call(*xs: Any) -> Any:
        return signature(**dict(zip(specs, map(tf.convert_to_tensor, xs), strict=True)))

    if engine == "openvino":
        return Function(_on_openvino(call, inputs, loaded), lambda: None)
    step = tf.function(call, jit_compile=True) if engine == "xla" else call
    subject = Function(lambda: [y.numpy() for y in tf.nest.flatten(step(*inputs))], lambda: None)
    subject.owner = loaded
    subject.types = _types_of_graph(signature.graph.as_graph_def())
    return subject


def load(name: str, batch_factor: int, engine: str) -> Function | Training:
    """Builds a workload or loads a file, for the engine "tensorflow", "xla" or "openvino".

    A program is built as it is written, whatever the batch factor and the engine.
    """
    if name in programs.PROGRAMS:
        return Function(programs.build(name), lambda: None)
    keras.utils.set_random_seed(0)
    workload = workloads.WORKLOADS.get(name)
    if not workload and Path(name).is_dir():
        return _saved_model(name, batch_factor, engine)
    model = workload.build(keras) if workload else keras.saving.load_model(name, compile=False)
    if not getattr(model, "inputs", None):
        raise ValueError("the model does not say what its inputs are; export it as a SavedModel")
    batch, limit = (workload.batch, workloads.VOCABULARY) if workload else (1, 2)
    inputs = [_example(x.name, x.shape, x.dtype, batch * batch_factor, limit) for x in model.inputs]

    def pack(xs: Any) -> Any:
        return keras.tree.pack_sequence_as(_structure(model), list(xs))

    jit = True if engine == "xla" else "auto"
    if workload and name.startswith("train"):
        return Training(model, inputs[0], jit)
    if workload:
        # Untrained batch norms would shrink the outputs to nothing, which any engine gets right.
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.0
        model(inputs[0][: workload.batch], training=True)
    model.compile(jit_compile=jit)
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


def _structure(model: Any) -> Any:
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input

"""Loads a user's model from a Keras file, a SavedModel or a frozen graph."""

import importlib.util
import inspect
import json
import re
import sys
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import keras
import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.python.saved_model import loader_impl

from tensorflow_tenon import _model_files
from tensorflow_tenon._bench import files
from tensorflow_tenon._bench.files import ModelError
from tensorflow_tenon._bench.model_inputs import Spec


class KerasModel(NamedTuple):
    specs: list[Spec]
    model: Any
    pack: Callable[[Sequence[Any]], Any]  # Arranges a flat list of inputs as the model takes them.


class GraphModel(NamedTuple):
    specs: list[Spec]
    call: Callable[..., Any]  # Takes a tensor for each input.
    graph: Any
    owner: object = None  # Keeps the variables alive.


_HOLDS_CODE = "it holds Python code, as a Lambda layer does; if you trust it, add --nosafe_mode"
# Patterns in the errors of Keras and TensorFlow, and what to say instead.
_KNOWN_ERRORS = {
    r"(?:Could not locate \w+|Unknown [\w ]+:) '([^']+)'": (
        "it uses the custom object '{}'; name the file that defines it with --custom_objects"
    ),
    r"safe_mode=False": _HOLDS_CODE,
    r"No model config found": "it holds only weights; save the whole model with model.save()",
    r"Op type not registered '(\w+)'": (
        "it uses the op '{}'; name the module that loads it with --custom_objects"
    ),
}


def _explain(error: Exception) -> str:
    for pattern, advice in _KNOWN_ERRORS.items():
        if found := re.search(pattern, str(error)):
            return advice.format(*found.groups())
    return files.one_line(error)


def _custom_objects(sources: Sequence[str]) -> dict[str, Any]:
    """Imports each file or module, and returns its classes and functions."""
    objects: dict[str, Any] = {}
    for source in sources:
        path = Path(source)
        is_file = path.suffix == ".py"
        sys.path.insert(0, str(path.resolve().parent if is_file else Path.cwd()))
        try:
            module = importlib.import_module(path.stem if is_file else source)
        except (Exception, SystemExit) as error:  # Whatever the user's code raises.
            raise ModelError(f"cannot import {source}: {files.one_line(error)}") from error
        if is_file and Path(getattr(module, "__file__", "")).resolve() != path.resolve():
            raise ModelError(f"cannot import {source}: another module has its name; rename it")
        objects |= dict(inspect.getmembers(module, callable))
    return objects


def wrap_keras(model: Any) -> KerasModel:
    if getattr(model, "inputs", None):
        specs = [Spec(x.name, tuple(x.shape), x.dtype) for x in model.inputs]
        is_single = isinstance(model, keras.Sequential) and len(specs) == 1
        structure = model.inputs[0] if is_single else model.input
    else:
        # A subclass knows only the shapes that it was built for, with the batch size of that time.
        def tensor_spec(shape: Any) -> Any:
            return tf.TensorSpec([None, *shape[1:]])

        shapes = (model.get_build_config() or {}).get("input_shape")
        structure = (
            keras.tree.map_shape_structure(tensor_spec, shapes) if shapes else tf.TensorSpec(None)
        )
        specs = [
            Spec("_".join(map(str, path)) or "inputs", _shape(spec), None)
            for path, spec in keras.tree.flatten_with_path(structure)
        ]
    return KerasModel(specs, model, lambda xs: keras.tree.pack_sequence_as(structure, list(xs)))


def _keras_2_config(path: Path, kind: str) -> str | None:
    """Returns the model's configuration if Keras 2 wrote the file."""
    if kind == "h5":
        with h5py.File(path) as file:
            version, config = (
                tf.compat.as_str(file.attrs.get(key, ""))
                for key in ("keras_version", "model_config")
            )
    else:
        root = path if path.is_dir() else zipfile.Path(path)
        version = json.loads((root / "metadata.json").read_bytes()).get("keras_version", "")
        config = (root / "config.json").read_text(encoding="utf-8")
    return config if config and version.startswith("2.") else None


def _wrap_keras_2(model: Any) -> GraphModel:
    if not model.inputs:
        raise ModelError("the model does not say what its inputs are; export it as a SavedModel")
    specs = [
        Spec(name, _shape(x), x.dtype.name)
        for name, x in zip(model.input_names, model.inputs, strict=True)
    ]
    function = tf.function(lambda *xs: model(tf.nest.pack_sequence_as(model.input, xs)))
    traced = function.get_concrete_function(*(tf.TensorSpec(s.shape, s.dtype) for s in specs))
    return GraphModel(specs, traced, traced.graph, model)


def _keras_file(
    path: Path, kind: str, objects: dict[str, Any], safe_mode: bool
) -> KerasModel | GraphModel:
    old_config = _keras_2_config(path, kind)
    with tempfile.TemporaryDirectory() as folder:
        # Keras chooses its reader by the name.
        link = Path(folder, "model" if path.is_dir() else f"model.{kind}")
        link.symlink_to(path.resolve())
        # Keras 2 does not heed safe_mode in every format.
        if safe_mode and re.search(r'"class_name":\s*"Lambda"', old_config or ""):
            raise ModelError(_HOLDS_CODE)
        arguments = str(link), objects, False, safe_mode
        if old_config and importlib.util.find_spec("tf_keras"):
            return _wrap_keras_2(importlib.import_module("tf_keras").saving.load_model(*arguments))
        try:
            model = keras.saving.load_model(*arguments)
        except Exception as error:  # Keras 3 reads only some of Keras 2's files.
            if not old_config:
                raise
            raise ModelError("Keras 2 wrote it; install tf_keras, which can read it") from error
    if not isinstance(model, keras.Model):
        raise ModelError(f"it holds a {type(model).__name__}, and not a model")
    return wrap_keras(model)


def _shape(tensor: Any) -> tuple[int | None, ...] | None:
    return None if tensor.shape.rank is None else tuple(tensor.shape)


def _spec(name: str, tensor: Any) -> Spec:
    if not isinstance(tensor, tf.TensorSpec | tf.Tensor):
        raise ModelError(f"input '{name}' is a {type(tensor).__name__}, and not a dense tensor")
    return Spec(name, _shape(tensor), tensor.dtype.name)


def _saved_model(folder: Path) -> GraphModel:
    graphs = loader_impl.parse_saved_model(str(folder)).meta_graphs
    tags = [list(graph.meta_info_def.tags) for graph in graphs]
    loaded = tf.saved_model.load(str(folder), ["serve"] if ["serve"] in tags else tags[0])
    if loaded.signatures:
        function = loaded.signatures.get("serving_default") or [*loaded.signatures.values()][0]
        # A TensorFlow 1 signature has its inputs only as tensors.
        tensors = dict(zip(function._arg_keywords, function.inputs, strict=False))
        specs = [_spec(name, tensors[name]) for name in sorted(tensors)]

        def call(*xs: Any) -> Any:
            return function(**{spec.name: x for spec, x in zip(specs, xs, strict=True)})

        return GraphModel(specs, call, function.graph, loaded)
    traces = getattr(getattr(loaded, "__call__", None), "concrete_functions", None)  # noqa: B004
    if not traces:
        raise ModelError("the SavedModel has no signature to call")
    # Only the first argument is given, so that `training` and the like keep their defaults.
    structure = traces[0].structured_input_signature[0][0]
    specs = [_spec(x.name or f"input_{i}", x) for i, x in enumerate(tf.nest.flatten(structure))]
    return GraphModel(
        specs, lambda *xs: loaded(tf.nest.pack_sequence_as(structure, xs)), traces[0].graph, loaded
    )


def _frozen_graph(path: Path, is_text: bool) -> GraphModel:
    definition = tf.compat.v1.GraphDef()
    try:
        if is_text:
            text_format.Parse(path.read_text("utf-8-sig"), definition)
        else:
            definition.ParseFromString(path.read_bytes())
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        form = "as UTF-8 text" if is_text else "in binary"
        raise ModelError(f"it is not a GraphDef {form}: {str(error)[:100]}") from error
    for node in definition.node:
        if node.op in ("Variable", "VariableV2", "VarHandleOp"):
            raise ModelError(f"the graph is not frozen: it has the variable '{node.name}'")
        node.device = ""
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
    ops = [wrapped.graph.get_operation_by_name(node.name) for node in definition.node]
    inputs = [op.outputs[0] for op in ops if op.type == "Placeholder" and op.outputs[0].consumers()]
    # The outputs are the results that nothing uses.
    outputs = [
        op.outputs[0]
        for op in ops
        if op.inputs and op.outputs and not any(y.consumers() for y in op.outputs)
    ]
    if not outputs:
        raise ModelError("the graph computes nothing")
    function = wrapped.prune(inputs, outputs)
    return GraphModel([_spec(x.op.name, x) for x in inputs], function, function.graph, wrapped)


def load(path: Path, options: files.Options) -> KerasModel | GraphModel:
    """Raises ModelError for whatever goes wrong."""
    objects = _custom_objects(options.custom_objects)
    try:
        match _model_files.format_of(path):
            case ("keras" | "h5") as kind:
                return _keras_file(path, kind, objects, options.safe_mode)
            case "saved model":
                return _saved_model(path if path.is_dir() else path.parent)
            case ("graph" | "text graph") as kind:
                return _frozen_graph(path, is_text=kind == "text graph")
            case _:
                size = path.stat().st_size
                raise ModelError(f"its {size:,} bytes are neither a Keras archive nor HDF5")
    except ModelError as error:
        raise ModelError(f"cannot be loaded: {error}") from error
    except Exception as error:  # Whatever a user's model raises.
        raise ModelError(f"cannot be loaded: {_explain(error)}") from error

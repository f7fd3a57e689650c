"""Scripts for whole families of ops, made from their signatures. See op_forms.py."""

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests.drop_in import op_forms, op_inputs

_RECIPES = {
    "ApplyGradientDescent": 2,
    "ApplyProximalGradientDescent": 2,
    "Conv3DBackpropFilter": 4,
    "Conv3DBackpropInput": 4,
}


def _not_inferred(op, values):
    inferred = op_forms.inferred_attributes(op)
    return {name: value for name, value in values.items() if name not in inferred}


def by_recipe(name, types, ops):
    """Returns the outputs, then the values of the reference variables among the inputs."""
    op = op_def_registry.get(name)
    recipe = op_inputs.RECIPES[_RECIPES.get(name, 0)]
    values = op_inputs.attributes(op, types, len(recipe[0]))
    tensors, _ = op_inputs.inputs(op, values, recipe)
    outputs = ops.call(name, *tensors, **_not_inferred(op, values))
    references = [x for x, argument in zip(tensors, op.input_arg, strict=True) if argument.is_ref]
    return [outputs, *(ops.Identity(reference) for reference in references)]


def levels(dtype, *shape):
    """Returns a quantized tensor. Its values are so small that no 16-bit partial sum saturates."""
    least = 0 if dtype == tf.quint8 else -20
    values = np.random.default_rng(shape).integers(least, 20, shape)
    return tf.constant(values.astype(dtype.as_numpy_dtype), dtype)


_QUANTIZED_INPUTS = {"axis": 3, "concat_dim": 3, "shape": [4, 4], "size": [3, 3]}
_PER_CHANNEL = ("bias", "m", "v", "beta", "gamma")


def _quantized_input(op, name, dtype):
    if name in _QUANTIZED_INPUTS:
        return tf.constant(_QUANTIZED_INPUTS[name], dtype)
    if name.endswith(("scales", "zero_points")):
        return tf.constant(0.5 if dtype.is_floating else 1, dtype)
    if dtype.is_floating and ("min" in name or "max" in name):
        shape = [2] if op.name.startswith("Requant") and op.name.endswith("PerChannel") else []
        least = (
            -2.0 if name in ("min_filter", "min_b", "input_min", "requested_output_min") else 0.0
        )
        return tf.fill(shape if "requested" not in name else [], 2.0 if "max" in name else least)
    shape = (2, 2) if "MatMul" in op.name or "Dot" in op.name else (2, 2, 2, 2)
    if name in _PER_CHANNEL:
        shape = (2,)
    elif name == "filter" and "Depthwise" in op.name:
        shape = (2, 2, 2, 1)
    elif name in ("min", "max"):
        shape = ()
    if dtype.is_quantized:
        return levels(dtype, *shape)
    return tf.constant(np.random.default_rng(0).random(shape), dtype)


def quantized(name, types, ops):
    op = op_def_registry.get(name)
    values = op_inputs.attributes(op, types, 4)
    for attribute in values:
        if attribute.endswith(("_min_val", "_max_val")):
            values[attribute] = -128 if attribute.endswith("_min_val") else 127
    inputs = []
    for argument in op.input_arg:
        dtype = tf.as_dtype(argument.type or values[argument.type_attr])
        tensor = _quantized_input(op, argument.name, dtype)
        if argument.name == "summand":  # The kernel adds into it, so it cannot be a constant.
            tensor = ops.ConcatV2([tensor[:1], tensor[1:]], 0)
        inputs.append([tensor] * values[argument.number_attr] if argument.number_attr else tensor)
    return ops.call(name, *inputs, **_not_inferred(op, values))

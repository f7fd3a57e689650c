"""Makes inputs and attributes for any op from its signature, for the sweep of the registry.

A recipe gives the shape of every ordinary input. Arguments whose names say what they are for
(indices, axes, sizes, seeds) get a fitting value instead.
"""

import numpy as np
import tensorflow as tf

# The ordinary inputs' shapes, in order; the last one repeats.
RECIPES = [
    [(2, 2)],
    [(2,)],
    [()],
    [(2, 2, 2, 2)],
    [(2, 2, 2, 2, 2)],
    [(2, 2), ()],
    [(2, 2), (2,)],
    [(2, 2, 2, 2), (2,)],
    [(2, 2, 2, 2), (2, 2, 2, 2), (2,)],
    [(2, 2, 2, 2), (2, 2, 2), (2, 2, 2, 2)],
    [(2, 2, 3)],
    [(2, 2, 3), ()],
    [(2, 4), (2,)],
    [(2, 2), (2, 2), ()],
]

_SCALARS = [
    "lr",
    "l1",
    "l2",
    "l2_shrinkage",
    "lr_power",
    "rho",
    "epsilon",
    "momentum",
    "alpha",
    "beta",
    "beta1",
    "beta2",
    "beta1_power",
    "beta2_power",
    "sign_decay",
    "logbase",
    "default_value",
    "on_value",
    "off_value",
    "constant_values",
    "padding_value",
    "thresh",
    "delta",
    "scale_factor",
    "contrast_factor",
]
_NAMED_INPUTS = {
    **dict.fromkeys(["axis", "dim", "dimension", "concat_dim", "split_dim", "reduction_axes"], 0),
    **dict.fromkeys(["reduction_indices", "shift", "num_lower", "num_upper"], 0),
    **dict.fromkeys(["k", "n", "global_step", "num_samples", "alg", "algorithm"], 1),
    **dict.fromkeys(["num_segments", "depth", "num", "max_output_size", "output_dim0"], 2),
    **dict.fromkeys(["num_rows", "num_cols"], -1),
    **dict.fromkeys(["shape", "dims", "size", "multiples", "end", "dense_shape", "seed"], [2, 2]),
    **dict.fromkeys(["input_shape", "a_shape", "b_shape", "sp_shape", "output_shape"], [2, 2]),
    **dict.fromkeys(["indices", "segment_ids", "i", "targets", "box_ind", "counter"], [0, 1]),
    **dict.fromkeys(["input_indices", "a_indices", "b_indices", "sp_indices"], [[0, 0], [1, 1]]),
    **dict.fromkeys(["paddings", "crops"], [[0, 0], [0, 0]]),
    **dict.fromkeys(["begin"], [0, 0]),
    **dict.fromkeys(["strides", "block_shape", "seq_lengths", "crop_size"], [1, 1]),
    **dict.fromkeys(["perm"], [1, 0]),
    **dict.fromkeys(["key"], [7]),
}
_SIZES = ["input_sizes", "filter_sizes", "orig_input_shape"]
_REQUIRED_ATTRIBUTES = {
    "block_size": 2,
    "equation": "ab,bc->ac",
    "message": "",
    "mode": "REFLECT",
    "padding": "SAME",
    "seq_dim": 1,
    "vocab_count": [1, 1],
}
_BY_KIND = {"int": 2, "float": 0.5, "bool": False, "shape": [2, 2], "list(float)": [0.5]}


def type_attributes(op):
    return [attribute for attribute in op.attr if attribute.type == "type"]


def attributes(op, types, rank):
    """Returns a value for each attribute that needs one. Raises KeyError if it knows none."""
    values = dict(types)
    for attribute in op.attr:
        name = attribute.name
        if name in ("seed", "seed2"):
            values[name] = 1
        elif name in _REQUIRED_ATTRIBUTES and not attribute.HasField("default_value"):
            values[name] = _REQUIRED_ATTRIBUTES[name]
        elif name not in values and not attribute.HasField("default_value"):
            windows = attribute.type == "list(int)"
            values[name] = [1] * max(rank, 4) if windows else _BY_KIND[attribute.type]
    return values


def inputs(op, values, recipe):
    """Returns the flat list of input tensors, and the variables whose handles are among them."""
    rng, shapes = np.random.default_rng(0), list(recipe)
    tensors, variables = [], []

    def draw(shape, dtype):
        numbers = rng.uniform(0.1, 0.9, shape)
        if dtype.is_complex:
            numbers = numbers + 1j * rng.uniform(0.1, 0.9, shape)
        elif not dtype.is_floating:
            numbers = np.asarray(numbers * 3 + 1, int)
        return tf.constant(np.asarray(numbers).astype(dtype.as_numpy_dtype), dtype)

    for argument in op.input_arg:
        dtype = tf.as_dtype(argument.type or values[argument.type_attr])
        for _ in range(values[argument.number_attr] if argument.number_attr else 1):
            named = [2] * len(recipe[0]) if argument.name in _SIZES else None
            named = _NAMED_INPUTS.get(argument.name, named)
            if argument.name == "indices" and ("Nd" in op.name or "TensorScatter" in op.name):
                named = [[0], [1]]
            if dtype == tf.resource:
                content = tf.as_dtype(values.get("T") or values["dtype"])
                variables.append(tf.Variable(draw(recipe[0], content)))
                tensors.append(variables[-1].handle)
            elif argument.is_ref:
                variable = tf.raw_ops.VariableV2(shape=recipe[0], dtype=dtype)
                tensors.append(tf.raw_ops.Assign(ref=variable, value=draw(recipe[0], dtype)))
            elif dtype.is_integer and named is not None:
                tensors.append(tf.constant(np.array(named).astype(dtype.as_numpy_dtype)))
            elif argument.name in _SCALARS:
                tensors.append(draw((), dtype) * (-1 if argument.name == "lr_power" else 1))
            else:
                tensors.append(draw(shapes.pop(0) if shapes[1:] else shapes[0], dtype))
    return tensors, variables

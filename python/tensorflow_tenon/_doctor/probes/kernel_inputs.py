"""Small float32 inputs on which a device's kernel can be compared with the CPU's."""

from typing import Any

import numpy as np

# These have more than one right answer, or magnify rounding without bound.
_INCOMPARABLE = ("Eig", "Qr", "Svd", "SelfAdjointEig", "Lu", "Matrix", "Cholesky", "Debug")


def _floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(-2, 2, shape).astype(np.float32)


def _listed() -> dict[str, dict[str, Any]]:
    image, matrix = _floats(2, 9, 8, 3), _floats(5, 7)
    window = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    pool = {"ksize": [1, 3, 3, 1], **window}
    taps, gradient = _floats(3, 3, 3, 4), _floats(2, 5, 4, 4)
    return {
        "AddN": {"inputs": [matrix, _floats(5, 7, seed=1)]},
        "ArgMax": {"input": matrix, "dimension": 1},
        "AvgPool": {"value": image, **pool},
        "BatchMatMulV2": {"x": _floats(2, 5, 7), "y": _floats(2, 7, 3)},
        "BiasAdd": {"value": image, "bias": _floats(3)},
        "ConcatV2": {"values": [matrix, _floats(5, 2)], "axis": 1},
        "Conv2D": {"input": image, "filter": taps, **window},
        "Conv2DBackpropFilter": {
            "input": image,
            "filter_sizes": taps.shape,
            "out_backprop": gradient,
            **window,
        },
        "Conv2DBackpropInput": {
            "input_sizes": image.shape,
            "filter": taps,
            "out_backprop": gradient,
            **window,
        },
        "DepthwiseConv2dNative": {"input": image, "filter": taps, **window},
        "GatherV2": {"params": matrix, "indices": [4, 0, 4], "axis": 0},
        "MatMul": {"a": matrix, "b": _floats(7, 3)},
        "MaxPool": {"input": image, **pool},
        "Pad": {"input": matrix, "paddings": [[1, 0], [2, 3]]},
        "Slice": {"input": matrix, "begin": [1, 2], "size": [3, 4]},
        "Tile": {"input": matrix, "multiples": [2, 3]},
        "Transpose": {"x": image, "perm": [0, 3, 1, 2]},
        **{op: {"input": image, "axis": [1, 2]} for op in ("Max", "Mean", "Min", "Sum")},
    }


def for_op(name: str) -> dict[str, Any] | None:
    """Returns arguments for tf.raw_ops: from the list, or matrices if the op takes only those."""
    from tensorflow.python.framework import op_def_registry

    if name in (listed := _listed()):
        return listed[name]
    op = op_def_registry.get(name)
    if not op or op.is_stateful or op.HasField("deprecation") or name.startswith(_INCOMPARABLE):
        return None
    plain = all(a.type_attr == "T" and not a.number_attr and not a.is_ref for a in op.input_arg)
    settled = all(attr.name == "T" or attr.HasField("default_value") for attr in op.attr)
    if not plain or not settled or not op.output_arg:
        return None
    return {arg.name: _floats(5, 7, seed=i) for i, arg in enumerate(op.input_arg)}

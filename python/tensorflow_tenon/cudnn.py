"""Experimental: a convolution that calls cuDNN 9 on TensorFlow's own GPU stream.

It has run against a simulated GPU and cuDNN, and not yet on a real GPU.
"""

import operator
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tensorflow_tenon import _ops
from tensorflow_tenon._ops import tensors as _tensors

__all__ = ["conv2d"]


def _float32(name: str, value: _tensors.Like) -> tf.Tensor:
    tensor = _tensors.convert(value, tf.float32, name)
    if tensor.dtype != tf.float32:
        raise TypeError(f"{name} must be float32, but is {tensor.dtype.name}")
    return tensor


def _strides(strides: int | Sequence[int]) -> list[int]:
    """Returns the strides of the rows and the columns."""
    try:
        steps = [operator.index(step) for step in np.atleast_1d(strides)]
    except TypeError:
        raise TypeError(f"strides must be integers, but is {strides!r}") from None
    if len(steps) == 1:
        steps *= 2
    elif len(steps) == 4 and steps[0] == steps[3] == 1:
        steps = steps[1:3]
    if len(steps) != 2 or not all(0 < step < 2**31 for step in steps):
        raise ValueError(
            "strides must be s, [rows, columns] or [1, rows, columns, 1], each from 1 to "
            f"2**31 - 1, but is {strides!r}"
        )
    return steps


def conv2d(
    x: _tensors.Like, filters: _tensors.Like, strides: int | Sequence[int], padding: str
) -> tf.Tensor:
    """Returns `tf.nn.conv2d(x, filters, strides, padding)`, computed by cuDNN. Experimental.

    Args:
        x: float32, with shape `[batch, height, width, in_channels]`.
        filters: float32, with shape `[height, width, in_channels, out_channels]`.
        strides: One stride for both axes, `[rows, columns]` or `[1, rows, columns, 1]`.
        padding: `"SAME"` or `"VALID"`.

    Raises:
        TypeError: A tensor is not float32, or a stride is no integer.
        ValueError: `strides` or `padding` is none of the above, or shapes that are known while a
            graph is built do not fit.
        tf.errors.InvalidArgumentError: The shapes do not fit each other, or a tensor has 2**31
            elements or more.
        tf.errors.FailedPreconditionError: There is no NVIDIA GPU, or no cuDNN 9.
    """
    tensors = _float32("x", x), _float32("filters", filters)
    steps = _strides(strides)
    if not isinstance(padding, str) or padding not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME" or "VALID", but is {padding!r}')
    # The second list has a cluster's GPUs too, but asking for it starts TensorFlow's runtime.
    if not (tf.config.get_visible_devices("GPU") or tf.config.list_logical_devices("GPU")):
        reason = "sees none" if tf.test.is_built_with_cuda() else "was built without CUDA"
        message = f"tensorflow_tenon.cudnn needs an NVIDIA GPU, but this TensorFlow {reason}"
        raise tf.errors.FailedPreconditionError(None, None, message)
    return _ops.library().tenon_cudnn_conv2d(*tensors, strides=steps, padding=padding)

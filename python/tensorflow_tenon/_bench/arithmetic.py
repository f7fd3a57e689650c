"""Counts the operations of a model's products and convolutions, done the direct way."""

import math
from collections.abc import Callable
from typing import Any

from tensorflow.python.framework import op_callbacks
from tensorflow.python.util import compat


def _depth(op: str, inputs: Any, result: Any) -> float:
    """Returns the number of products in each element of the result."""
    if op == "Conv2D":
        return math.prod(inputs[1].shape[:-1])
    if op == "DepthwiseConv2dNative":
        return math.prod(inputs[1].shape[:2])
    if op == "MatMul" or op.startswith("BatchMatMul"):
        return math.prod(inputs[0].shape[-2:]) / result.shape[-2]
    return 0


def _einsum_depth(equation: str | bytes, first: Any) -> int:
    operands, result = compat.as_str(equation).split("->")
    before, _, after = operands.split(",")[0].partition("...")
    sizes = [
        *zip(before, first.shape, strict=False),
        *zip(after[::-1], first.shape[::-1], strict=False),
    ]
    return math.prod(size for label, size in sizes if label not in result)


def count(run_eagerly: Callable[[], object]) -> float:
    total = 0.0

    def observe(op: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        nonlocal total
        op = compat.as_str(op)
        if not outputs or not hasattr(outputs[0], "numpy") or 0 in outputs[0].shape:
            return
        if op == "Einsum":
            depth: float = _einsum_depth(attributes[attributes.index("equation") + 1], inputs[0])
        else:
            depth = _depth(op, inputs, outputs[0])
        total += 2 * depth * math.prod(outputs[0].shape)

    op_callbacks.add_op_callback(observe)
    try:
        run_eagerly()
    finally:
        op_callbacks.remove_op_callback(observe)
    return total

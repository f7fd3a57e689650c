"""Why an op ran on TensorFlow's kernel and not on a tuned one, and what the user can do."""

import re
from typing import Any, NamedTuple

from tensorflow_tenon._profile import tensors
from tensorflow_tenon._profile.kinds import Kind, kind_of

_TUNED_IN_GRAPHS = ("float32", "bfloat16", "float16")


class Reason(NamedTuple):
    name: str
    advice: str


def plain_op(op: str) -> str:
    """Returns the op that an internal one stands for, such as oneDNN's or Grappler's."""
    return re.sub(r"^_(MklNative|Mkl|Tenon)?(Fused(?=Conv|Depthwise|\w*MatMul))?", "", op)


def explain(kernel: dict[str, Any]) -> Reason:
    """The device does not say why a kernel declined, so "shape" is what is left."""
    inputs, outputs = tensors.parse(kernel["inputs"]), tensors.parse(kernel["outputs"])
    numbers = [t for t in inputs + outputs if t.dtype not in ("resource", "variant")]
    largest = max(numbers, key=lambda tensor: tensor.elements, default=None)
    dtype = largest.dtype if largest else "float32"
    if kernel["route"] == "xla":
        return Reason("xla", "XLA runs this function whole. Try it without jit_compile=True.")
    if kind_of(kernel["op"]) == Kind.PYTHON:
        return Reason("python", "It runs Python code. Write that with TensorFlow's ops.")
    if any(tensor.dtype == "string" for tensor in numbers):
        return Reason("dtype", "Strings have no tuned kernels. Prepare them once, ahead of time.")
    if not kernel["is_tuned_in_graphs"]:
        return Reason(
            "no kernel", "It is as fast as on stock. Use a tuned op instead, if one fits."
        )
    if kernel["route"] == "cpu":
        return Reason(
            "placement",
            'It is in tf.data, under tf.device("CPU") or channels-first, off the device.',
        )
    if dtype not in _TUNED_IN_GRAPHS:
        return Reason("dtype", f"It is not tuned for {dtype} here. Use float32 if you can.")
    if kernel["is_eager"] and (dtype != "float32" or not kernel["is_tuned_eagerly"]):
        return Reason("eager", "It is tuned only in a graph. Call it inside a tf.function.")
    shapes = ", ".join(map(str, inputs[:2]))
    return Reason("shape", f"The tuned kernel declined {shapes}, an attribute, or a NaN.")

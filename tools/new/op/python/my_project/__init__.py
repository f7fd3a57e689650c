"""Custom ops for TensorFlow."""

import tensorflow as tf

from . import _library

__all__ = ["soft_clip"]

_ops = _library.load()


def soft_clip(
    x: tf.types.experimental.TensorLike, limit: float = 1.0, name: str | None = None
) -> tf.Tensor:
    """Returns `x / (1 + |x| / limit)`, which approaches `limit` on either side.

    Args:
        x: Finite numbers of float32 or float64, in any shape.
        limit: A positive number.
        name: The op's name in a graph.
    """
    return _ops.MyProjectSoftClip(x=x, limit=limit, name=name)


@tf.RegisterGradient("MyProjectSoftClip")
def _soft_clip_gradient(op: tf.Operation, upstream: tf.Tensor) -> tf.Tensor:
    return upstream / tf.square(1 + tf.abs(op.inputs[0]) / op.get_attr("limit"))

"""Turns the arguments of Tenon's ops into tensors."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import tensorflow as tf

Like: TypeAlias = "tf.Tensor | tf.Variable | npt.ArrayLike"


def convert(value: Like, preferred: tf.DType, name: str) -> tf.Tensor:
    """Gives Python's numbers the preferred dtype if they fit it. What has a dtype keeps it."""
    # Given a hint, TensorFlow casts a NumPy array silently, whatever that loses.
    hint = None if isinstance(value, (np.ndarray, np.generic)) else preferred
    return tf.convert_to_tensor(value, dtype_hint=hint, name=name)

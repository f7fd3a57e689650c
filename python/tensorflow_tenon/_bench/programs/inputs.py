"""Random inputs that are the same in every process."""

import numpy as np


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random(shape, dtype="float32")


def integers(high: int, *shape: int) -> np.ndarray:
    """Returns values from 1 to `high - 1`."""
    return np.random.default_rng(1).integers(1, high, shape, dtype="int32")


def padded_sentences(count: int, length: int) -> np.ndarray:
    """Returns rows of tokens, each filled up with zeros from a random place."""
    lengths = integers(length, count, 1)
    return np.where(np.arange(length) < lengths, integers(1000, count, length), 0)

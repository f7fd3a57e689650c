"""The installed wheel's ops, against NumPy and finite differences."""

import numpy as np
import pytest
import tensorflow as tf
from my_project import soft_clip


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(), (0,), (10,), (3, 70)])
def test_values(dtype, shape):
    x = np.random.default_rng(0).normal(0, 5, shape).astype(dtype)
    np.testing.assert_allclose(soft_clip(x, limit=2.0), x / (1 + np.abs(x) / 2), rtol=1e-6)


def test_shape_is_known_in_a_graph():
    function = tf.function(soft_clip).get_concrete_function(tf.TensorSpec((None, 3)))
    assert function.outputs[0].shape.as_list() == [None, 3]


def test_gradient():
    x = tf.constant([-3.0, 0.5, 1.0], tf.float64)
    derived, measured = tf.test.compute_gradient(lambda x: soft_clip(x, limit=2.0), [x])
    np.testing.assert_allclose(derived, measured, atol=1e-5)


def test_bad_input():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not finite at index 1"):
        soft_clip([0.0, float("nan")])
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit must be positive"):
        soft_clip([0.0], limit=0.0)

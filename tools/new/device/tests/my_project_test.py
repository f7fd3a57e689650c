"""The installed wheel's device, against the CPU."""

import numpy as np
import pytest
import tensorflow as tf
from my_project import DEVICE_TYPE

# An op under `tf.device` then runs there, or fails.
tf.config.set_soft_device_placement(False)
EAGER_AND_IN_A_GRAPH = pytest.mark.parametrize("wrap", [lambda function: function, tf.function])


def assert_on_device(tensor):
    assert tensor.backing_device.endswith(f"{DEVICE_TYPE}:0")


@EAGER_AND_IN_A_GRAPH
@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_convolution(wrap, padding):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(2, 9, 8, 3), (3, 2, 3, 5)])
    convolve = wrap(lambda x, w: tf.nn.conv2d(x, w, 2, padding))
    with tf.device(DEVICE_TYPE):
        actual = convolve(tf.constant(x), tf.constant(w))
    with tf.device("CPU"):
        expected = tf.nn.conv2d(x, w, 2, padding)
    assert_on_device(actual)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@EAGER_AND_IN_A_GRAPH
def test_variable(wrap):
    with tf.device(DEVICE_TYPE):
        variable = tf.Variable([1.0, 2.0])
        earlier = variable.read_value()
        wrap(lambda step: variable.assign_add(step))(tf.constant([10.0, 20.0]))
    assert_on_device(variable.read_value())
    np.testing.assert_array_equal(variable, [11, 22])
    np.testing.assert_array_equal(earlier, [1, 2])

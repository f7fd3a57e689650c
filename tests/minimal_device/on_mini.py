"""Checks that mini_test.py runs in a process that has MINI loaded. Each takes `wrap`, which is
tf.function or nothing. Soft placement is off, so an op under `tf.device` runs there or fails."""

import concurrent.futures
import itertools
import unittest

import keras
import numpy as np
import tensorflow as tf

tf.config.set_soft_device_placement(False)
expect = unittest.TestCase()
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def assert_on_mini(tensor):
    assert tensor.backing_device.endswith("MINI:0"), tensor.backing_device


def convolve(device, x, w, **attributes):
    attributes = {"strides": [1, 1, 1, 1], "padding": "VALID"} | attributes
    with tf.device(device):
        return tf.raw_ops.Conv2D(input=x, filter=w, **attributes)


def check_keras_layer(wrap):
    x = normal(4, 28, 28, 3)
    layer = keras.layers.Conv2D(12, 3, use_bias=False)
    layer.build(x.shape)
    with tf.device("MINI"):
        y = wrap(layer)(tf.constant(x))
    assert_on_mini(y)
    assert_on_mini(layer.kernel.value.read_value())
    np.testing.assert_allclose(y, convolve("CPU", x, layer.kernel.numpy()), atol=1e-5)


def check_convolutions_queued_together(wrap):
    paddings = [
        {"padding": "VALID"},
        {"padding": "SAME"},
        {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 3, 2, 0, 0, 0]},
    ]
    steps = [{}, {"strides": [1, 2, 3, 1]}, {"dilations": [1, 2, 3, 1]}]
    shapes = [
        ((2, 9, 8, 3), (3, 2, 3, 5)),
        ((1, 4, 5, 1), (1, 1, 1, 1)),
        ((0, 9, 8, 2), (2, 2, 2, 3)),
    ]
    cases = [
        (normal(*x), normal(*w), padding | step)
        for padding, step, (x, w) in itertools.product(paddings, steps, shapes)
    ]
    results = wrap(
        lambda xs: [convolve("MINI", x, c[1], **c[2]) for x, c in zip(xs, cases, strict=True)]
    )([tf.constant(x) for x, _, _ in cases])
    for y, (x, w, attributes) in zip(results, cases, strict=True):
        assert_on_mini(y)
        expected = convolve("CPU", x, w, **attributes).numpy()
        np.testing.assert_allclose(y.numpy(), expected, atol=1e-5, strict=True)


def check_earlier_reads_keep_their_values(wrap):
    variable = tf.Variable([1.0, 2.0])

    def history():
        reads = [variable.read_value()]
        for update in [variable.assign_add, variable.assign_sub, variable.assign_sub]:
            update([10.0, 20.0], read_value=False)
            reads.append(variable.read_value())
        variable.assign(reads[1], read_value=False)
        variable.assign_add(reads[1], read_value=False)
        return [*reads, variable.read_value()]

    before = variable.read_value()
    reads = wrap(history)()
    assert_on_mini(before)
    np.testing.assert_array_equal(before, [1, 2])
    np.testing.assert_array_equal(reads, [[1, 2], [11, 22], [1, 2], [-9, -18], [22, 44]])


def check_eight_threads_lose_no_update(wrap):
    variable = tf.Variable(np.zeros(256, np.float32))
    three, one = tf.constant(3.0, shape=[256]), tf.constant(1.0, shape=[256])

    @wrap
    def step():
        variable.assign_add(three, read_value=False)
        # While a read is held, each update moves the variable to a new buffer.
        held = variable.read_value()
        variable.assign_sub(one, read_value=False)
        return held

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        reads = list(pool.map(lambda _: step(), range(800)))
    assert_on_mini(reads[-1])
    np.testing.assert_array_equal(variable.numpy(), np.full(256, 1600))


def check_variables_of_other_types(wrap):
    for dtype in [tf.float64, tf.float16, tf.bfloat16, tf.uint32, tf.int64]:
        variable = tf.Variable([1, 2], dtype=dtype)
        assert "MINI" in variable.device
        wrap(lambda v: v.assign([3, 4]))(variable)
        np.testing.assert_array_equal(variable.numpy().astype(int), [3, 4])
        for update in [lambda v: v.assign_add([1, 1]), lambda v: v.assign_sub([1, 1])]:
            with expect.assertRaisesRegex(tf.errors.UnimplementedError, "only float32"):
                wrap(update)(variable)


def check_bad_input_is_an_error(wrap):
    x, w = normal(1, 5, 5, 2), normal(3, 3, 2, 1)
    huge = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *[2**31 - 1] * 4, 0, 0]}
    large = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *[2**14] * 4, 0, 0]}
    for message, image, taps, attributes in [
        ("rank 4", x[0], w, {}),
        ("no groups", normal(1, 5, 5, 4), normal(3, 3, 2, 2), {}),
        ("filter with elements", x, w[:0], {}),
        ("larger than its input", x, normal(9, 9, 2, 1), {}),
        ("only NHWC", x, w, {"data_format": "NCHW"}),
        ("strides and dilations", x, w, {"strides": [2, 1, 1, 1]}),
        ("too large", x, w, huge),
        ("OOM", x, w, large),
    ]:
        # With shapes unknown, it is the kernel that must notice.
        def call(image, taps, attributes=attributes):
            return convolve("MINI", image, taps, **attributes)

        with expect.assertRaisesRegex(tf.errors.OpError, message):
            wrap(call, input_signature=[tf.TensorSpec(None)] * 2)(image, taps)

    variable = tf.Variable([1.0, 2.0], shape=tf.TensorShape(None))
    with expect.assertRaisesRegex(tf.errors.InvalidArgumentError, "its variable's shape"):
        wrap(lambda: variable.assign_add([1.0]))()
    with expect.assertRaisesRegex(tf.errors.InvalidArgumentError, "MINI: the variable's dtype"):
        tf.raw_ops.ReadVariableOp(resource=tf.Variable(np.float64(1)).handle, dtype=tf.float32)
    with tf.device("MINI"):
        absent = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="absent")

    def update_absent():
        tf.raw_ops.AssignAddVariableOp(resource=absent, value=1.0)

    with expect.assertRaisesRegex(tf.errors.OpError, "Invalid variable reference"):
        wrap(update_absent)()
    np.testing.assert_array_equal(variable.numpy(), [1, 2])

"""Steps that run depth first over slices of the batch."""

import re

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, run, untraced, with_gradients
from tests.support import processes


def filters(tf, x, *shapes):
    scaled = (w / np.sqrt(np.prod(w.shape[:-1])) for w in normals(*shapes))
    return [tf.constant(w, x.dtype) + 0 * tf.stop_gradient(x[-1, -1, -1, -1]) for w in scaled]


def normalized(tf, x):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), 0.1, 1.5, 0.01)


def residual(tf, x):
    weights = filters(tf, x, (3, 3, 16, 16), (3, 3, 16, 16), (3, 3, 16, 24))
    y = x
    for w in weights[:2]:
        y = tf.tanh(normalized(tf, tf.nn.conv2d(y, w, 1, "SAME")) + y)
    y = normalized(tf, tf.nn.conv2d(y, weights[2], 2, "SAME"))
    return with_gradients(tf, y, x, *weights)


def inverted(tf, x):
    expand, depthwise, project = filters(tf, x, (1, 1, 16, 40), (3, 3, 40, 1), (1, 1, 40, 8))
    y = tf.nn.silu(normalized(tf, tf.nn.conv2d(x, expand, 1, "SAME")))
    y = tf.pad(y, [[0, 0], [0, 1], [0, 1], [0, 0]])
    y = tf.nn.silu(normalized(tf, tf.nn.depthwise_conv2d(y, depthwise, [1, 2, 2, 1], "VALID")))
    return with_gradients(tf, tf.nn.conv2d(y, project, 1, "SAME"), x, expand, depthwise, project)


def deep(tf, x):
    """Has 6 activations, each 4 times as large as `x`, and as many inputs of a batch norm."""
    weights = filters(tf, x, (1, 1, 16, 64), *[(3, 3, 64, 1)] * 6)
    y = tf.nn.conv2d(x, weights[0], 1, "SAME")
    for w in weights[1:]:
        y = tf.nn.depthwise_conv2d(tf.square(normalized(tf, y)), w, [1] * 4, "SAME")
    return tf.gradients(tf.square(y), weights)


def pooled(tf, x):
    (w,) = filters(tf, x, (3, 3, 16, 20))
    y = tf.nn.silu(tf.nn.conv2d(tf.nn.max_pool(x, 2, 1, "SAME"), w, 1, "VALID"))
    return with_gradients(tf, tf.nn.avg_pool(y, 2, 2, "VALID"), x, w)


def activation_and_pool(tf, x):
    (w,) = filters(tf, x, (3, 3, 16, 32))
    return tf.nn.max_pool(tf.nn.silu(tf.nn.conv2d(x, w, 1, "SAME")), 2, 2, "VALID")


def trained_through_a_pool(tf, x):
    (w,) = filters(tf, x, (1, 1, 16, 64))
    bias = w[0, 0, 0]
    y = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME"), bias))
    y = tf.nn.max_pool(y, 4, 4, "VALID")
    return tf.gradients(tf.square(y - tf.reduce_mean(y, 0)), bias)


def variance(tf, x):
    w = tf.eye(16, 24, [1, 1], x.dtype) + 0 * x[0, 0, 0, 0]
    return tf.nn.moments(tf.nn.conv2d(x, w, 1, "SAME"), [0, 1, 2])[1]


def dense(tf, x):
    up, down = filters(tf, x, (64, 96), (96, 64))
    rows = tf.reshape(x, [-1, 64])
    y = rows + tf.nn.gelu(rows @ up + 0.1) @ down
    y = tf.nn.batch_normalization(y, *tf.nn.moments(y, [1], keepdims=True), None, None, 0.01)
    return with_gradients(tf, y, x, up, down)


class SlicesTest(parameterized.TestCase):
    def plan_of(self, program, x, threads):
        """Returns the dump, once the results have proved to be stock's, with a trace or without."""
        check(program, x, scale=8, threads=threads)
        settings = {"TF_NUM_INTRAOP_THREADS": str(threads), "TF_ENABLE_ONEDNN_OPTS": "0"}
        worker = processes.worker(TENON="on", TENON_DUMP="on", **settings)
        values, dump = worker.submit(untraced, program, [x]).result()
        traced = worker.submit(run, program, [x]).result().values
        for ours, theirs in zip(values, traced, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        return dump

    @parameterized.product(
        [
            {"program": residual, "members": r"Conv2D, \{sum\}, \{Sub sum Square sum\}"},
            {"program": residual, "members": r"\}, kernel Conv2DBackpropFilter, .*Input, \{"},
            {"program": inverted, "members": r"DepthwiseConv2dNativeBackpropInput, \{"},
            {"program": pooled, "members": r"MaxPool, kernel Conv2D, \{.*\}, kernel AvgPool"},
            {"program": dense, "members": r"MatMul.*Erf.*MatMul"},
        ],
        threads=[1, 3],
    )
    def test_training(self, program, members, threads):
        dump = self.plan_of(program, *normals((24, 36, 34, 16)), threads)
        self.assertRegex(dump, r"in \d+ slices \(.*" + members)

    def test_a_filter_s_gradient_joins_slices_that_are_a_few_times_its_size(self):
        dump = self.plan_of(residual, *normals((24, 32, 30, 16)), 3)
        self.assertRegex(dump, r"in 24 slices \(.*Conv2DBackpropFilter")

    def test_what_lies_between_a_convolution_and_a_pool_takes_no_workspace(self):
        dump = self.plan_of(activation_and_pool, *normals((24, 36, 34, 16)), 3)
        sizes = map(int, re.findall(r"workspace of (\d+) bytes", dump))
        self.assertLess(max(sizes), 36 * 34 * 32 * 4)

    def test_a_max_pool_s_input_is_not_kept_for_its_gradient(self):
        dump = self.plan_of(trained_through_a_pool, *normals((24, 36, 34, 16)), 3)
        sizes = map(int, re.findall(r"workspace of (\d+) bytes", dump))
        self.assertLess(max(sizes), 24 * 36 * 34 * 64 * 4 / 2)

    def test_an_activation_is_computed_again_for_its_gradient(self):
        (x,) = normals((24, 36, 34, 16))
        dump = self.plan_of(deep, x, 3)
        sizes = map(int, re.findall(r"workspace of (\d+) bytes", dump))
        self.assertLess(max(sizes), 10 * 4 * x.nbytes)

    @parameterized.parameters(0, 1)
    def test_a_variance_far_from_zero_needs_no_second_pass(self, spread):
        (x,) = normals((24, 36, 34, 16))
        x += 1e4 + spread * np.arange(24, dtype="float32")[:, None, None, None] / 24
        dump = self.plan_of(variance, x, 3)
        self.assertRegex(dump, r"slices \(kernel Conv2D, \{sum\}, \{Sub[^}]*Square")

    @parameterized.parameters(pooled, activation_and_pool, inverted)
    def test_a_kernel_may_decline_in_a_late_slice(self, program):
        (x,) = normals((24, 36, 34, 16))
        x[22, 5, 7, 3] = np.nan
        self.assertRegex(self.plan_of(program, x, 3), r"in \d+ slices")

    def test_a_batch_that_is_prime(self):
        self.assertIn("in 29 slices", self.plan_of(residual, *normals((29, 36, 34, 16)), 3))

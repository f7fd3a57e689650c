"""Products and convolutions: their epilogues and their padding."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph.graph_runs import check, normals, on_tenon, run

# name: (the fused op, the op, the shapes of its operands and of its result)
_HEADS = {
    "conv": ("_TenonConv2D", (2, 7, 6, 5), (3, 3, 5, 19), (2, 7, 6, 19)),
    "deep conv": ("_TenonConv2D", (1, 4, 5, 90), (3, 3, 90, 70), (1, 4, 5, 70)),
    "winograd conv": ("_TenonConv2D", (1, 30, 29, 48), (3, 3, 48, 50), (1, 30, 29, 50)),
    "grouped conv": ("_TenonConv2D", (2, 7, 6, 4), (3, 3, 2, 6), (2, 7, 6, 6)),
    "empty conv": ("_TenonConv2D", (0, 7, 6, 5), (3, 3, 5, 19), (0, 7, 6, 19)),
    "depthwise": ("_TenonDepthwiseConv2dNative", (2, 7, 9, 21), (3, 3, 21, 1), (2, 7, 9, 21)),
    "matmul": ("_TenonMatMul", (9, 40), (40, 33), (9, 33)),
    "one column matmul": ("_TenonMatMul", (9, 40), (40, 1), (9, 1)),
    "batch matmul": ("_TenonBatchMatMulV2", (5, 9, 40), (5, 40, 33), (5, 9, 33)),
    "einsum": ("_TenonEinsum", (2, 9, 12), (12, 3, 7), (2, 9, 3, 7)),
}


def _head(name, tf, x, w):
    if name.endswith("conv"):
        return tf.nn.conv2d(x, w, 1, "SAME")
    if name == "depthwise":
        return tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME")
    return tf.einsum("abc,cde->abde", x, w) if name == "einsum" else tf.matmul(x, w)


def normalized_residual(name, tf, x, w, bias, gamma, residual):
    y = tf.nn.bias_add(_head(name, tf, x, w), bias)
    y = tf.nn.batch_normalization(y, bias * 0.5, tf.square(gamma), bias, gamma, 1e-3)
    return tf.nn.relu6(y + residual)


def beyond_an_epilogue(name, tf, x, w, bias, gamma, residual):
    y = _head(name, tf, x, w) - bias
    return tf.nn.gelu(y) * residual, tf.reduce_mean(y * gamma, -1)


def activated(name, tf, x, w, bias):
    y = _head(name, tf, x, w) + bias
    return y, tf.nn.gelu(y)


def shared_head(tf, x, w):
    y = x @ w
    return y, tf.nn.relu(y)


def scaled_rows(tf, x, w, scale):
    return (x @ w) * scale


def padded(pads, depthwise, fetch, tf, x, w):
    x = tf.pad(x, pads)
    y = (tf.nn.depthwise_conv2d if depthwise else tf.nn.conv2d)(x, w, [1, 2, 2, 1], "VALID")
    return (y, x) if fetch else y


def trained_with_padding(depthwise, tf, x, w):
    y = padded([[0, 0], [0, 1], [4, 2], [0, 0]], depthwise, False, tf, x, w)
    return tf.gradients(y, [x, w], tf.cos(y) / x[0, 0, 0, 0])


def padded_filter_gradient(op, shape, tf, x, gradient):
    x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    return getattr(tf.compat.v1.nn, op)(x, shape, gradient, [1] * 4, "VALID")


class HeadsTest(parameterized.TestCase):
    @parameterized.product(name=list(_HEADS), program=[normalized_residual, beyond_an_epilogue])
    def test_what_follows_joins_the_head(self, name, program):
        op, x, w, result = _HEADS[name]
        inputs = normals(x, w, result[-1], result[-1], result)
        scale = np.sqrt(np.prod(w[:-1]))
        times = 16 if name == "winograd conv" else 4
        calls = check(
            functools.partial(program, name), *inputs, static=0 not in x, scale=scale, times=times
        )
        if 0 not in x:
            self.assertEqual(calls[op], 1)
            # The factors for each channel, which come first.
            self.assertLessEqual(calls.get("_TenonFused", 0), program is normalized_residual)

    @parameterized.parameters("matmul", "conv")
    def test_any_activation_of_a_large_result(self, name):
        x, w = ((700, 40), (40, 130)) if name == "matmul" else ((3, 30, 30, 5), (3, 3, 5, 40))
        calls = check(functools.partial(activated, name), *normals(x, w, w[-1]), scale=7)
        self.assertEqual([op for op in calls if "_Tenon" in op], [_HEADS[name][0]])

    def test_a_head_that_declines_on_its_values_keeps_its_epilogue(self):
        _, x, w, result = _HEADS["depthwise"]
        inputs = normals(x, w, result[-1], result[-1], result)
        inputs[1][0, 0, 0] = np.inf
        check(functools.partial(normalized_residual, "depthwise"), *inputs, scale=3)

    def test_a_head_that_is_also_fetched_stays(self):
        self.assertContainsSubset(
            ["MatMul", "_TenonFused"], check(shared_head, *normals((4, 5), (5, 6)))
        )

    @parameterized.parameters(((6, 1),), ((3, 6, 6),), ((),))
    def test_a_factor_that_is_not_one_for_each_column(self, shape):
        self.assertIn("_TenonMatMul", check(scaled_rows, *normals((6, 5), (5, 6), shape)))

    def test_a_wrong_head_fails_as_on_stock(self):
        check(
            functools.partial(beyond_an_epilogue, "conv"),
            *normals((1, 4, 4, 3), (3, 3, 2, 4), 4, 4, 4),
            static=False,
        )

    @parameterized.parameters(True, False)
    def test_padding_folds(self, depthwise):
        program = functools.partial(padded, [[0, 0], [0, 1], [4, 2], [0, 0]], depthwise, False)
        self.assertNotIn("Pad", check(program, *normals((2, 8, 7, 5), (3, 3, 5, 1))))

    @parameterized.product(depthwise=[True, False], static=[True, False], divisor=[1, 0])
    def test_padding_folds_in_training(self, depthwise, static, divisor):
        x, w = normals((2, 8, 7, 5), (3, 3, 5, 1))
        x[0, 0, 0, 0] = divisor  # With 0, the gradient is infinite.
        program = functools.partial(trained_with_padding, depthwise)
        self.assertNotIn("Pad", check(program, x, w, static=static, scale=10))

    def test_padding_meets_an_infinite_gradient_in_groups(self):
        x, gradient = np.ones((2, 2, 6, 6, 4), "float32")
        gradient[0, 0, 0, 0] = np.inf
        program = functools.partial(padded_filter_gradient, "conv2d_backprop_filter", (3, 3, 1, 4))
        result = on_tenon(run, program, (x, gradient))
        self.assertNotIn("Pad", result.calls)
        padded_x = np.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        windows = np.lib.stride_tricks.sliding_window_view(padded_x, (6, 6), (1, 2))
        expected = np.einsum("nijcyx,nyxc->ijc", windows, gradient)
        np.testing.assert_array_equal(result.values[0][:, :, 0], expected)

    @parameterized.product(
        [
            {"op": "conv2d_backprop_filter", "shape": (2, 2, 3, 3)},
            {"op": "depthwise_conv2d_backprop_filter", "shape": (2, 2, 3, 1)},
        ],
        sizes=[(0, 4), (2, 0)],
    )
    def test_padding_of_nothing_gives_no_gradient(self, op, shape, sizes):
        batch, rows = sizes
        inputs = normals((batch, rows, 4, 3), (batch, rows + 1, 5, 3))
        result = on_tenon(run, functools.partial(padded_filter_gradient, op, shape), inputs)
        np.testing.assert_array_equal(result.values[0], np.zeros(shape, "float32"), strict=True)
        if not batch:
            self.assertEmpty([name for name in result.host_ops if "Conv" in name])

    @parameterized.parameters(
        ([[1, 0], [1, 1], [1, 1], [0, 0]], False), ([[0, 0], [1, 1], [1, 1], [0, 0]], True)
    )
    def test_padding_of_the_batch_or_that_is_fetched_stays(self, pads, fetch):
        self.assertIn(
            "Pad",
            check(
                functools.partial(padded, pads, False, fetch), *normals((2, 8, 7, 5), (3, 3, 5, 4))
            ),
        )

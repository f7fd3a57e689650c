"""Floats of 16 and 64 bits, casts, and arithmetic on indices."""

import functools

import ml_dtypes
import numpy as np
from absl.testing import parameterized

from tests.graph import random_programs
from tests.graph.graph_runs import normals, on_tenon, run
from tests.support import processes

_SHORT = ("bfloat16", "float16")
# What a function of variables may leave to TensorFlow.
_PLUMBING = {"Const", "Identity", "NoOp", "ReadVariableOp", "_Arg", "_Retval", "_EagerConst"}


def _both(program, inputs, dtype="float32", static=True):
    arguments = (run, program, inputs, dtype, static)
    return on_tenon(*arguments), processes.on_stock(*arguments)


def _error(actual, exact):
    return np.sqrt(np.mean((actual.astype("float64") - exact) ** 2) / np.mean(exact**2))


def transposed_with_a_bias(tf, x, bias):
    y = tf.nn.conv2d_transpose(x, tf.ones((1, 1, 8, 2), x.dtype), (1, 3, 3, 8), 1)
    return tf.nn.bias_add(y, bias)


def chain(tf, x, y):
    total = (x + 300) - 300  # Only the rounding after each op makes this differ from x.
    scaled = tf.floor(x * y * 3) / (y + 2)
    return total, scaled, tf.where(x * 1.01 > x, tf.nn.relu(x * y), -y), tf.concat([x * y, y], -1)


def convnet(tf, images, filters, bias, depthwise, weights):
    x = tf.nn.relu(tf.nn.conv2d(images, filters / 16, 1, "SAME") + bias)
    x = tf.nn.avg_pool2d(tf.nn.depthwise_conv2d(x, depthwise / 4, [1] * 4, "SAME"), 2, 2, "VALID")
    y = tf.tanh(tf.matmul(tf.reshape(x, [-1, 48]), weights / 8))
    return [y, *tf.gradients(tf.reduce_sum(y * y), [images, filters, bias, depthwise, weights])]


def attention(tf, query, key, value):
    scores = tf.einsum("bqhs,bkhs->bhqk", query * 0.25, key)
    y = tf.einsum("bhqk,bkhs->bqhs", tf.nn.softmax(scores), value)
    return [y, *tf.gradients(y, [query, key, value], value)]


def recurrence(tf, xs, weights):
    h = tf.scan(lambda h, x: tf.tanh(x + h @ (weights / 8)), xs, tf.zeros_like(xs[0]))
    return [h, *tf.gradients(h, [xs, weights], xs)]


_NETWORKS = {
    "convnet": (convnet, [(4, 12, 12, 32), (3, 3, 32, 48), (48,), (3, 3, 48, 1), (48, 40)]),
    "attention": (attention, [(2, 70, 3, 16)] * 3),
    "recurrence": (recurrence, [(6, 30, 40), (40, 40)]),
}


def odd_weights(tf, x, weights):
    views = weights[::-1], weights[:, ::-1], tf.transpose(weights)[::-1], weights[:, 1::2]
    return [rows @ view for view in views for rows in (x[:1], x)]


def declined(tf, images, filters):
    return tf.nn.conv2d_transpose(images, filters, [2, 5, 5, 4], 1)


def use_changing_weights(dtype, stored_as):
    """The results before and after the weights change, and what NumPy makes of them."""
    import tensorflow as tf

    x, *starts = normals((2, 9, 9, 96), (1, 1, 96, 80), (96, 80))
    variables = [tf.Variable(start.astype(stored_as)) for start in starts]
    x = x.astype(dtype)

    @tf.function
    def apply(x):
        filters, matrix = (tf.cast(v, dtype) for v in variables)
        return tf.nn.conv2d(x, filters, 1, "SAME"), x @ matrix, x[0, 0, :1] @ matrix

    pairs = []
    for _ in range(3):
        filters, matrix = (v.numpy().astype(dtype).astype("float64") for v in variables)
        wide = x.astype("float64")
        exact = wide @ filters[0, 0], wide @ matrix, wide[0, 0, :1] @ matrix
        for _ in range(2):
            pairs += zip((y.numpy() for y in apply(x)), exact, strict=True)
        for variable in variables:
            variable.assign(variable[..., ::-1] * 0.7)
    return pairs


def fit_with_loss_scaling():
    import keras

    keras.utils.set_random_seed(0)
    layer = functools.partial(keras.layers.Dense, dtype="mixed_float16")
    model = keras.Sequential([layer(64, "relu"), layer(1)])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.05), 2.0**24)
    model.compile(optimizer, "mse")
    (x,) = normals((32, 8))
    losses = [float(model.train_on_batch(x, x[:, :1])) for _ in range(24)]
    return losses, float(optimizer.dynamic_scale)


class ShortFloatsTest(parameterized.TestCase):
    @parameterized.parameters(*_SHORT)
    def test_a_fused_chain_has_stocks_bits(self, dtype):
        x, y = normals((37, 301), (37, 301))
        x[0, :8] = np.nan, np.inf, -np.inf, 0.0, -0.0, 65000, 1e-6, 3e-8
        tenon, stock = _both(chain, [x, y], dtype)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            self.assertEqual(actual.dtype, expected.dtype)
            np.testing.assert_array_equal(actual.astype("float32"), expected.astype("float32"))
        self.assertEmpty(tenon.host_ops - _PLUMBING)
        self.assertNotIn("Mul", tenon.calls)

    @parameterized.product(dtype=_SHORT, name=list(_NETWORKS))
    def test_networks_and_gradients_are_as_accurate_as_stocks(self, dtype, name):
        program, shapes = _NETWORKS[name]
        inputs = [x.astype(dtype).astype("float32") for x in normals(*shapes)]
        tenon, stock = _both(program, inputs, dtype)
        exact = processes.on_stock(run, program, inputs, "float64")
        for i, (actual, theirs, wide) in enumerate(
            zip(tenon.values, stock.values, exact.values, strict=True)
        ):
            self.assertLessEqual(_error(actual, wide), 1.25 * _error(theirs, wide), f"output {i}")
        self.assertEmpty(tenon.host_ops - _PLUMBING)
        if name == "attention":
            self.assertIn("_TenonAttention", tenon.calls)

    @parameterized.parameters(*_SHORT)
    def test_a_kernel_that_declines_on_values_hands_over_in_16_bits(self, dtype):
        images, filters = (np.round(x) for x in normals((2, 5, 5, 3), (3, 3, 4, 3)))
        filters[0, 0, 0, 0] = np.inf
        tenon, stock = _both(declined, [images, filters], dtype)
        np.testing.assert_array_equal(*(r.values[0].astype("float32") for r in (tenon, stock)))
        self.assertIn("Conv2DBackpropInput", tenon.host_ops)

    @parameterized.parameters(*_SHORT)
    def test_weights_are_read_through_any_view(self, dtype):
        inputs = [np.sign(x) for x in normals((30, 70), (70, 70))]
        tenon, stock = _both(odd_weights, inputs, dtype)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual.astype("float32"), expected.astype("float32"))

    @parameterized.product(dtype=_SHORT, is_mixed=[False, True])
    def test_cached_weights_follow_their_variables(self, dtype, is_mixed):
        rounding = float(ml_dtypes.finfo(dtype).eps) / 2
        for actual, exact in on_tenon(
            use_changing_weights, dtype, "float32" if is_mixed else dtype
        ):
            np.testing.assert_allclose(actual.astype("float64"), exact, rounding, 1e-4)

    def test_a_transposed_convolution_is_rounded_before_its_bias(self):
        inputs = [np.tile(np.float32([256, 1]), (1, 3, 3, 1)), np.full(8, -256, "float32")]
        tenon = on_tenon(run, transposed_with_a_bias, inputs, "bfloat16")
        self.assertEmpty([op for op in tenon.host_ops if "Conv" in op])
        np.testing.assert_array_equal(tenon.values[0].astype("float32"), 0)  # 257 rounds to 256.

    def test_loss_scaling_sees_the_same_overflows(self):
        losses, scale = on_tenon(fit_with_loss_scaling)
        expected, expected_scale = processes.on_stock(fit_with_loss_scaling)
        self.assertEqual(scale, expected_scale)
        self.assertLess(scale, 2.0**24)
        self.assertLess(losses[-1], losses[0] / 2)
        np.testing.assert_allclose(losses, expected, 0.01)


_FUNCTIONS = [
    "Exp",
    "Expm1",
    "Log",
    "Log1p",
    "Sigmoid",
    "Tanh",
    "Softplus",
    "Sin",
    "Cos",
    "Sqrt",
    "Rsqrt",
    "Elu",
    "Selu",
    "Round",
]


def functions(tf, x):
    names = dict.fromkeys(["Softplus", "Elu", "Selu"], "features")
    return [getattr(tf.raw_ops, name)(**{names.get(name, "x"): x}) for name in _FUNCTIONS]


def products(tf, a, b, batch):
    wide = tf.tile(a, [1, 4])
    return [
        a @ b,
        tf.matmul(wide, wide, transpose_a=True),
        tf.matmul(a[:1], a, transpose_b=True),
        tf.matmul(a, a, transpose_b=True),
        a @ b[:, :1],
        tf.matmul(batch, batch, transpose_b=True),
        tf.einsum("bij,kj->bik", batch, a[:5, :7]),
        tf.nn.log_softmax(a) - tf.reduce_mean(a * a, 0) + tf.reduce_max(a),
    ]


def mixed_precisions(tf, x):
    narrow = tf.cast(x * 1.1, tf.float32)
    back = tf.cast(narrow * 3, tf.float64)
    return back - x, tf.cast(narrow, tf.float64) - x, tf.where(x > back, narrow, 0.0)


class Float64Test(parameterized.TestCase):
    def test_functions_hold_over_all_doubles(self):
        sizes = np.concatenate([np.geomspace(1e-305, 1e305, 700), np.linspace(0, 800, 1601)])
        sizes = np.concatenate([sizes, np.linspace(0, 4, 999), [np.inf, np.nan]])
        x = np.concatenate([sizes, -sizes])
        tenon, stock = _both(functions, [x])
        with np.errstate(all="ignore"):
            # Stock takes one from the exponential, and cuts softplus short.
            better = {
                "Elu": np.where(x < 0, np.expm1(x), x),
                "Selu": np.where(x < 0, 1.7580993408473768 * np.expm1(x), 1.0507009873554805 * x),
                "Softplus": np.logaddexp(x, 0),
            }
        for name, actual, expected in zip(_FUNCTIONS, tenon.values, stock.values, strict=True):
            np.testing.assert_allclose(
                actual, better.get(name, expected), 2e-15, 1e-300, err_msg=name
            )
        self.assertEmpty(tenon.host_ops - _PLUMBING)

    @parameterized.parameters(True, False)
    def test_matmuls_and_reductions_keep_all_digits(self, static):
        inputs = [x.astype("float64") / 3 for x in normals((900, 53), (53, 75), (9, 11, 7))]
        tenon, stock = _both(products, inputs, static=static)
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            self.assertLess(_error(actual, expected), 2e-15)
        self.assertEmpty(tenon.host_ops - _PLUMBING)

    @parameterized.parameters("attention", "recurrence")
    def test_gradients_keep_all_digits(self, name):
        program, shapes = _NETWORKS[name]
        tenon, stock = _both(program, normals(*shapes), "float64")
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            self.assertLess(_error(actual, expected), 1e-14)
        self.assertEmpty(tenon.host_ops - _PLUMBING - {"Softmax", "ArgMax", "OneHot"})

    def test_a_cast_between_precisions_rounds(self):
        tenon, stock = _both(mixed_precisions, normals((5000,)), "float64")
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def casts(tf, x):
    clipped = tf.clip_by_value(tf.round(tf.where(tf.math.is_nan(x), 0.0, x)), -128, 127)
    return tf.cast(x, tf.int32), tf.cast(clipped, tf.int8)


def unclipped(tf, x):
    return tf.cast(tf.minimum(x, 200), tf.int8)


def indices(tf, i, j):
    results = tf.where(i + j < 0, i - j, tf.maximum(i, j) + 1), tf.not_equal(i + 1, j)
    return *results, *(tf.cast(x, tf.float32) for x in results)  # Integers alone form no region.


class IntegersTest(parameterized.TestCase):
    def test_casts_to_integers_are_stocks(self):
        x = normals((1003,))[0] * 100
        x[:7] = x[-7:] = np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31), 3e9, -0.9
        for program, host_ops in (casts, set()), (unclipped, {"Cast"}):
            tenon, stock = _both(program, [x])
            for actual, expected in zip(tenon.values, stock.values, strict=True):
                np.testing.assert_array_equal(actual, expected, strict=True)
            self.assertEqual(tenon.host_ops - _PLUMBING, host_ops)

    def test_indices_wrap_as_int32_does(self):
        i, j = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 999), np.int32)
        i[:2], j[:2] = 2**31 - 1, (-(2**31), 2**31 - 1)

        tenon, stock = _both(indices, [i, j])
        for actual, expected in zip(tenon.values, stock.values, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
        self.assertEmpty(tenon.host_ops - _PLUMBING)


class RandomProgramsTest(parameterized.TestCase):
    @parameterized.parameters(("float64", 1e-12), ("float16", 0.03), ("bfloat16", 0.2))
    def test_they_agree_with_the_cpu(self, dtype, tolerance):
        for seed in range(8):
            worst, _ = on_tenon(random_programs.compare, seed, dtype)
            self.assertLess(worst, tolerance, f"seed {seed}")

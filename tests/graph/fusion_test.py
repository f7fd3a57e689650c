"""The general fusion: its functions, when it fires, when it must not, and its errors."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph import graph_runs
from tests.graph.graph_runs import check, normals
from tests.support import processes

_UNARY = """Abs Ceil Cos Elu Erf Erfc Exp Expm1 Floor LeakyRelu Log Log1p Neg Reciprocal Relu Relu6
    Round Rsqrt Selu Sigmoid Sign Sin Softplus Softsign Sqrt Square Tanh"""
_BINARY = """Add AddV2 DivNoNan Equal Greater GreaterEqual LeakyReluGrad Less LessEqual Maximum
    Minimum Mul RealDiv Relu6Grad ReluGrad RsqrtGrad SigmoidGrad SqrtGrad SquaredDifference Sub
    TanhGrad EluGrad MulNoNan NotEqual Pow ReciprocalGrad SeluGrad SoftplusGrad SoftsignGrad Xdivy
    Xlogy"""
_SPECIAL = np.float32([0, -0.0, 1, -1, 6, 0.5, -2.5, 100, -100, np.inf, -np.inf, np.nan])


def raw_op(name, tf, *inputs):
    op = getattr(tf.raw_ops, name)
    return op.__wrapped__(*inputs)


def layer_norm(tf, x, gamma, beta):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-3) * gamma + beta


def rms_norm(tf, x, gamma, beta):
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-3) * gamma + beta


def group_norm(tf, x, gamma, beta):
    groups = tf.reshape(x, [-1, 10, 8, 4])
    mean, variance = tf.nn.moments(groups, [1, 3], keepdims=True)
    return tf.reshape((groups - mean) * tf.math.rsqrt(variance + 1e-3), x.shape) * gamma + beta


def with_gradients(program, tf, *inputs):
    y = program(tf, *inputs)
    return y, tf.gradients(y, inputs, tf.cos(y))


def mixed_loss(tf, x, y):
    z = tf.nn.softplus(x) ** tf.nn.selu(y) + tf.math.log1p(tf.nn.elu(x) + 2) * tf.round(x)
    z = tf.math.multiply_no_nan(tf.math.log(tf.abs(z) + 1), tf.floor(y)) + tf.sin(x) ** 3
    return tf.reduce_max(z, -1) - tf.reduce_min(tf.where(x > 0, z, y), -1)


def through_type(dtype, tf, x):
    return tf.cast(tf.cast(tf.cast(x * 4, tf.float32), dtype), x.dtype) * 0.5


def batch_norm_and_gradients(tf, x, gamma, beta, upstream):
    mean, variance = tf.nn.moments(x, [0, 1, 2])
    y = tf.nn.relu6(tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3))
    return y, variance, tf.gradients(y, [x, gamma, beta], upstream)


def centred(tf, x, barrier):
    """Its second cluster needs x, x - mean and two multiples of exp(x)."""
    difference, grown = x - tf.reduce_mean(x, 0), tf.exp(x)
    half, third = grown * 0.5, -grown * 0.3
    later = tf.cumsum(difference * half + third + barrier)
    return (later * difference + later * x) * half - third * later


def waits_through_a_constant(tf, x, count):
    with tf.control_dependencies([tf.debugging.assert_positive(count)]):
        two = tf.constant(2, x.dtype)
    return tf.exp(x * two)


def peak_in_tensors(program):
    import tensorflow as tf

    x = tf.ones((512, 512))
    function = tf.function(lambda x: program(tf, x, x))
    function(x)
    tf.config.experimental.reset_memory_stats("TENON:0")
    before = tf.config.experimental.get_memory_info("TENON:0")["current"]
    function(x)
    return (tf.config.experimental.get_memory_info("TENON:0")["peak"] - before) >> 20


def second_derivative(tf, x, w):
    (first,) = tf.gradients(tf.reduce_sum(tf.tanh(x @ w) * tf.sigmoid(x @ w)), x)
    return tf.gradients(tf.reduce_sum(tf.square(first)), [x, w])


def variance(tf, x):
    return tf.nn.moments(x, [0])[1]


def reshapes(tf, x):
    wide = tf.tile(tf.expand_dims(x * 2, 1), [2, 3, 1])
    means = tf.broadcast_to(tf.reduce_mean(wide, 1, keepdims=True), tf.shape(wide))
    return tf.reshape(wide - means, [-1, 5]), tf.squeeze(tf.exp(x)[:, None], 1), tf.shape(wide + 1)


def masks(tf, x, keep):
    positive = x > 0
    return positive, tf.where(tf.logical_and(positive, ~keep), x, -1.0) * tf.cast(keep, x.dtype)


def both_branches(tf, x, choose):
    """A hand-made branch, whose nodes mix values from inside and outside it."""
    outside = tf.exp(x)
    false, true = tf.raw_ops.Switch(data=x, pred=choose)
    return outside, tf.raw_ops.Merge(inputs=[false * outside, true - outside]).output


def loop(tf, x):
    def step(i, y):
        return i + 1, tf.cond(i % 2 == 0, lambda: tf.tanh(y * x), lambda: y + tf.exp(-x * x))

    y = tf.while_loop(lambda i, _: i < 5, step, (0, x * 2))[1]
    return y, tf.gradients(y, x)


def chain_around_a_barrier(tf, x):
    y = tf.exp(x)
    return y * tf.cumsum(y) + y


def checked_first(tf, x):
    with tf.control_dependencies([tf.debugging.assert_positive(x)]):
        return tf.sqrt(x) + 1


def chain(tf, x, y):
    return tf.tanh(x * y + 1)


def chain_on_cpu(tf, x, y):
    with tf.device("CPU:0"):
        return chain(tf, x, y)


def by_integers(name, tf, x, integers):
    return raw_op(name, tf, x * 2, integers) + 1


class FusionTest(parameterized.TestCase):
    @parameterized.parameters(_UNARY.split())
    def test_unary_functions_to_the_last_places(self, name):
        rng = np.random.default_rng(0)
        spread = rng.choice([-1, 1], 20000) * 10 ** rng.uniform(-15, 2, 20000)
        x = np.concatenate([spread, rng.uniform(-10, 10, 20000)]).astype(np.float32)
        program = functools.partial(raw_op, name)
        (actual,), calls, _ = graph_runs.on_tenon(graph_runs.run, program, [x])
        (exact,), *_ = processes.on_stock(graph_runs.run, program, [x], "float64")
        self.assertIn("_TenonFused", calls)
        check(program, np.tile(_SPECIAL, 8))
        with np.errstate(over="ignore"):
            # TensorFlow flushes subnormals to zero, and its exp(x) - 1 is no reference near 0.
            floor = 2e-16 if name in ("Elu", "Selu") else 2e-38
            np.testing.assert_allclose(actual, np.float32(exact), rtol=5e-7, atol=floor)

    @parameterized.parameters(_BINARY.split())
    def test_binary_functions_on_special_values(self, name):
        x, y = (np.tile(grid.ravel(), 8) for grid in np.meshgrid(_SPECIAL, _SPECIAL))
        self.assertIn("_TenonFused", check(functools.partial(raw_op, name), x, y))

    @parameterized.parameters((3, 5), (70, 128), (4, 1100), (2, 0))
    def test_layer_norm_is_one_op(self, rows, width):
        calls = check(layer_norm, *normals((2, rows, width), width, width))
        if width:
            self.assertEqual(calls["_TenonFused"], 1)
            self.assertNoCommonElements(calls, ["Mean", "Mul", "Rsqrt"])

    @parameterized.product(program=[layer_norm, rms_norm, group_norm], rows=[7, 301])
    def test_norms_and_their_gradients_in_blocks_of_rows(self, program, rows):
        inputs = normals((3, rows, 320), 320, 320)
        calls = check(functools.partial(with_gradients, program), *inputs, scale=np.sqrt(rows))
        self.assertContainsSubset(calls, ["_Arg", "_Retval", "_TenonFused"])

    @parameterized.parameters(True, False)
    def test_no_op_of_a_loss_or_of_its_gradient_breaks_the_fusion(self, static):
        calls = check(
            functools.partial(with_gradients, mixed_loss), *normals((9, 40), 40), static=static
        )
        self.assertContainsSubset(calls, ["_Arg", "_Retval", "_TenonFused"])

    @parameterized.parameters("float16", "bfloat16")
    def test_a_cast_in_the_middle_still_rounds(self, dtype):
        self.assertNotIn("Cast", check(functools.partial(through_type, dtype), *normals(500)))

    @parameterized.product(channels=[3, 16, 100, 600, 1100], static=[True, False])
    def test_batch_norm_and_its_gradients(self, channels, static):
        shape = (5, 9, 7, channels)
        inputs = normals(shape, channels, channels, shape)
        calls = check(batch_norm_and_gradients, *inputs, static=static)
        self.assertNoCommonElements(calls, ["Mean", "Relu6", "Relu6Grad", "SquaredDifference"])
        if static:
            self.assertEqual(calls["_TenonFused"], 1)

    def test_cheap_values_are_computed_again_and_not_stored(self):
        self.assertEqual(check(centred, *normals((40, 30), 30))["_TenonFused"], 2)
        # exp(x), and the input and output of cumsum. Storing the other values would make it 5.
        self.assertLessEqual(graph_runs.on_tenon(peak_in_tensors, centred), 3)

    def test_a_constant_still_makes_its_users_wait(self):
        run = graph_runs.on_tenon(
            graph_runs.run, waits_through_a_constant, [*normals(9), np.array(0)]
        )
        self.assertEqual(run.values, "InvalidArgumentError")
        self.assertNotIn("_TenonFused", run.calls)

    def test_second_derivatives(self):
        self.assertNotIn("TanhGrad", check(second_derivative, *normals((9, 7), (7, 5))))

    def test_variance_beside_a_large_mean(self):
        x = normals((50000, 5))[0] + np.float32(1e4)
        (actual,), calls, _ = graph_runs.on_tenon(graph_runs.run, variance, [x])
        self.assertEqual(calls["_TenonFused"], 1)
        np.testing.assert_allclose(actual, np.float64(x).var(0), rtol=1e-6)

    @parameterized.parameters(True, False)
    def test_reshapes_and_shapes(self, static):
        self.assertNotIn("Tile", check(reshapes, *normals((4, 10)), static=static))

    @parameterized.parameters(((7, 300),), ((300,),), ((7, 1),), ((),))
    def test_booleans_in_and_out(self, shape):
        x, keep = normals((7, 300), shape)
        self.assertNoCommonElements(check(masks, x, np.asarray(keep > 0)), ["Greater", "SelectV2"])

    @parameterized.parameters(True, False)
    def test_a_dead_branch_leaves_live_values_alone(self, choose):
        self.assertEqual(check(both_branches, *normals(9), np.asarray(choose))["_TenonFused"], 2)

    def test_loops_and_conditionals(self):
        self.assertIn("_TenonFused", check(loop, *normals(33)))

    def test_a_chain_is_cut_around_what_cannot_be_fused(self):
        self.assertEqual(check(chain_around_a_barrier, *normals(9))["_TenonFused"], 2)

    def test_control_edges_still_order(self):
        run = graph_runs.on_tenon(graph_runs.run, checked_first, [np.float32([1, -1])])
        self.assertEqual(run.values, "InvalidArgumentError")
        self.assertNotIn("Sqrt", check(checked_first, np.float32([1, 4])))

    def test_other_types_and_devices_and_fusion_off_are_left_alone(self):
        inputs = normals(9, 9)
        for run in (
            graph_runs.on_tenon(graph_runs.run, chain, inputs, "complex64"),
            graph_runs.on_tenon(graph_runs.run, chain, inputs, fusion="off"),
        ):
            self.assertIn("Tanh", run.calls)
            self.assertNotIn("_TenonFused", run.calls)
        self.assertNoCommonElements(check(chain_on_cpu, *inputs), ["Tanh", "_TenonFused"])

    def test_shapes_that_do_not_broadcast(self):
        run = graph_runs.on_tenon(graph_runs.run, chain, normals((2, 3), 4), "float32", False)
        self.assertEqual((run.values, run.calls["Mul"]), ("InvalidArgumentError", 1))

    @parameterized.product(
        name=["BroadcastTo", "ExpandDims", "Mean", "Reshape", "Sum", "Tile"],
        shape=[(2, 3), (0, 3), ()],
    )
    def test_integer_arguments_right_and_wrong(self, name, shape):
        for integers in (
            [],
            1,
            [-1],
            [3],
            [0, 0],
            [1, 0],
            [2, 3],
            [-1, 2],
            [0, -1],
            [-1, -1],
            [4, 2, 3],
            [[1]],
        ):
            with self.subTest(integers=integers):
                check(
                    functools.partial(by_integers, name),
                    *normals(shape),
                    np.array(integers, np.int32),
                    static=False,
                )

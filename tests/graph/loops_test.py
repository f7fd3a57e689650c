"""Loops and their gradients: planned whole, iteration by iteration, or left to TensorFlow."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph import graph_runs
from tests.graph.graph_runs import check, normals
from tests.support import processes


def recurrence(tf, xs, w, steps=None):
    items = tf.TensorArray(xs.dtype, tf.shape(xs)[0]).unstack(xs)

    def step(i, h):
        # Item 0 is read on every step, so its gradient is a sum.
        return i + 1, tf.tanh(h @ w + items.read(i)) * tf.sigmoid(items.read(0))

    steps = tf.shape(xs)[0] if steps is None else steps
    return tf.while_loop(lambda i, _: i < steps, step, (0, xs[0]))[1]


def gradients(steps, tf, xs, w):
    y = recurrence(tf, xs, w, steps)
    return y, tf.gradients(y, [xs, w])


def second_gradients(tf, xs, w):
    (first,) = tf.gradients(recurrence(tf, xs, w), w)
    return tf.gradients(tf.reduce_sum(first * first), w)


def two_gradients(tf, xs, w):
    y = recurrence(tf, xs, w)
    return tf.gradients(y, w), tf.gradients(y * y, xs)


def nested(tf, xs, w):
    def step(i, total):
        return i + 1, total + recurrence(tf, xs * total, w)

    y = tf.while_loop(lambda i, _: i < 3, step, (0, xs[1]))[1]
    return y, tf.gradients(y, [xs, w])


def long_loop(tf, x):
    y = tf.while_loop(lambda i, _: i < 300_000, lambda i, y: (i + 1, tf.sin(y)), (0, x))[1]
    # This raises, and the whole stack is dropped at once.
    scale = tf.debugging.check_numerics(y / 0.0, "planted")
    return tf.gradients(y, x, scale)


def own_list(tf, x):
    """A user's list, one item too short."""
    empty = tf.raw_ops.EmptyTensorList(element_shape=-1, max_num_elements=2, element_dtype=x.dtype)

    def push(i, items):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=items, tensor=x)

    def pop(i, items, total):
        items, item = tf.raw_ops.TensorListPopBack(
            input_handle=items, element_shape=-1, element_dtype=x.dtype
        )
        return i + 1, items, total + tf.ensure_shape(item, x.shape)

    full = tf.while_loop(lambda i, _: i < 3, push, (0, empty))[1]
    return tf.while_loop(lambda i, *_: i < 3, pop, (0, full, x))[2]


def running_total(keeps, tf, total, a, b):
    total = tf.cumsum(total)  # A buffer that nothing else refers to.
    return total + a @ b, total if keeps else a


def sliced(tf, xs, w):
    """Written by hand, with slices in place of a list."""

    def step(t, h):
        return t + 1, tf.tanh(xs[:, t] @ w + h @ w)

    y = tf.while_loop(lambda t, _: t < tf.shape(xs)[1] - 1, step, (2, xs[:, 0]))[1]
    return y, tf.gradients(y, [xs, w])


def over_a_range(tf, xs, w):
    """As AutoGraph writes `for i in tf.range(n)`: the index is a second counter."""

    def step(i, h):
        return i + 2, tf.tanh(xs[:, i] @ w + h)

    y = tf.while_loop(lambda i, _: i < tf.shape(xs)[1], step, (1, xs[:, 0]), maximum_iterations=4)[
        1
    ]
    return y, tf.gradients(y, [xs, w])


def scanned(tf, xs, w):
    ys = tf.scan(lambda h, x: tf.tanh(x @ w + h @ w), xs, xs[0] * 0.5, reverse=True)
    return ys, tf.gradients(ys, [xs, w], tf.cos(ys))


def until_small(tf, x, w):
    y = tf.while_loop(lambda y: tf.reduce_max(tf.abs(y)) > 0.1, lambda y: [y @ w * 0.1], [x])[0]
    return y, tf.gradients(y, w)


def with_python(tf, x):
    def step(i, y):
        return i + 1, tf.tanh(tf.ensure_shape(tf.numpy_function(np.sin, [y], y.dtype), y.shape) * x)

    return tf.while_loop(lambda i, _: i < 4, step, (0, x))[1]


def keras_layer(name, options, masked, batch):
    """Returns the layer's output and gradients, and how often each op ran."""
    import keras
    import tensorflow as tf

    import tensorflow_tenon

    keras.utils.set_random_seed(0)
    layer = getattr(keras.layers, name)(20, **options)
    layer = keras.layers.Bidirectional(layer) if masked else layer
    x = tf.constant(normals((batch, 11, 6))[0])
    mask = tf.sequence_mask(np.arange(batch) % 11 + 1, 11) if masked else None
    layer.build(x.shape)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 6])], autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, mask=mask, training=True)
            loss = tf.reduce_mean(tf.sin(y))
        return y, *tape.gradient(loss, [x, *(w.value for w in layer.trainable_weights)])

    with tensorflow_tenon.trace() as trace:
        values = [value.numpy() for value in run(x)]
    return values, {record.op: record.calls for record in trace.ops}


def _bookkeeping(calls):
    return [
        op
        for op in calls
        if op.startswith(("TensorList", "Switch", "Less")) or op == "StridedSlice"
    ]


class LoopsTest(parameterized.TestCase):
    @parameterized.product(
        (
            {"name": "LSTM", "options": {}},
            {"name": "GRU", "options": {"return_sequences": True, "dropout": 0.2}},
            {"name": "SimpleRNN", "options": {"activation": "softsign"}},
        ),
        masked=[False, True],
    )
    def test_keras_layers_are_planned_whole_at_any_thread_count(self, name, options, masked):
        arguments = (keras_layer, name, options, masked, 100)
        expected, _ = processes.on_stock(*arguments)
        for threads in 1, 3, 64:
            values, calls = graph_runs.on_tenon(*arguments, threads=threads)
            self.assertEmpty([op for op in calls if op.startswith(("TensorList", "Switch"))])
            for actual, wanted in zip(values, expected, strict=True):
                np.testing.assert_allclose(actual, wanted, atol=3e-6 * np.abs(wanted).max())

    @parameterized.product(program=[sliced, scanned], static=[True, False], rows=[1, 50])
    def test_only_the_recurrent_matmuls_stay_in_the_loop(self, program, static, rows):
        steps = 9
        xs, w = normals((rows, steps, 48) if program is sliced else (steps, rows, 48), (48, 48))
        calls = check(program, xs, w / 10, static=static, scale=np.sqrt(steps * rows))
        self.assertEmpty(_bookkeeping(calls))
        iterations = steps - 3 if program is sliced else steps
        matmuls = calls.get("MatMul", 0) + calls.get("_TenonMatMul", 0)
        self.assertLessEqual(matmuls, 2 * iterations + 4)
        self.assertLess(calls.get("StridedSliceGrad", 0), iterations)

    @parameterized.product(static=[True, False], steps=[6, 12])
    def test_a_counter_with_a_stride_and_a_limit(self, static, steps):
        xs, w = normals((5, steps, 8), (8, 8))
        check(over_a_range, xs, w / 3, static=static, scale=4)

    @parameterized.product(steps=[1, 6], static=[True, False])
    def test_the_gradient_of_a_read_adds_to_one_item(self, steps, static):
        program = functools.partial(gradients, steps)
        calls = check(program, *normals((7, 5, 9), (9, 9)), static=static)
        self.assertNoCommonElements(calls, ["AddN", "Switch"])

    def test_no_iteration(self):
        calls = check(functools.partial(gradients, 0), *normals((7, 5, 9), (9, 9)))
        self.assertNotIn("_TenonMatMul", calls)

    def test_matmuls_wide_enough_to_share_between_threads(self):
        xs, w = normals((4, 96, 200), (200, 200))
        self.assertIn("_TenonMatMul", check(functools.partial(gradients, None), xs, w / 16))

    @parameterized.parameters(second_gradients, two_gradients, nested)
    def test_lists_with_further_users(self, program):
        xs, w = normals((3, 2, 4), (4, 4))
        self.assertNotIn("Switch", check(program, xs, w / 2))

    def test_a_test_of_the_values_ends_the_loop(self):
        calls = check(until_small, *normals((5, 9), (9, 9)))
        self.assertGreater(calls["_TenonMatMul"], 2)
        self.assertNotIn("Switch", calls)

    def test_a_loop_that_calls_python_stays_with_tensorflow(self):
        calls = check(with_python, *normals(9))
        self.assertContainsSubset(["Switch", "_TenonFused"], calls)

    def test_a_users_list_keeps_its_limit(self):
        run = graph_runs.on_tenon(graph_runs.run, own_list, normals(3))
        self.assertEqual(run.values, "InvalidArgumentError")

    def test_a_long_loop_is_dropped_when_an_op_fails(self):
        run = graph_runs.on_tenon(graph_runs.run, long_loop, normals(()))
        self.assertEqual(run.values, "InvalidArgumentError")
        self.assertGreaterEqual(run.calls["_TenonFused"], 300_000)

    @parameterized.product(keeps=[True, False], depth=[5, 900])
    def test_a_matmul_adds_to_a_total_that_it_alone_needs(self, keeps, depth):
        inputs = normals((33, 50), (33, depth), (depth, 50))
        calls = check(functools.partial(running_total, keeps), *inputs, scale=np.sqrt(depth))
        self.assertEqual(calls["_TenonMatMul"], 1)

"""The rewrites of loops and of their gradients."""

import functools

import numpy as np
from absl.testing import parameterized

from tests.graph import graph_runs
from tests.graph.graph_runs import check, normals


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


class LoopsTest(parameterized.TestCase):
    @parameterized.product(steps=[1, 6], static=[True, False])
    def test_one_stack_and_no_sum_of_lists(self, steps, static):
        program = functools.partial(gradients, steps)
        calls = check(program, *normals((7, 5, 9), (9, 9)), static=static)
        self.assertEqual((calls["_TenonPush"], calls["_TenonPop"]), (steps, steps))
        self.assertNoCommonElements(calls, ["TensorListPushBack", "TensorListPopBack", "AddN"])

    def test_no_iteration(self):
        calls = check(functools.partial(gradients, 0), *normals((7, 5, 9), (9, 9)))
        self.assertNotIn("_TenonPush", calls)

    def test_products_wide_enough_to_share_between_threads(self):
        xs, w = normals((4, 96, 200), (200, 200))
        self.assertIn("_TenonMatMul", check(functools.partial(gradients, None), xs, w / 16))

    @parameterized.parameters(second_gradients, two_gradients, nested)
    def test_lists_with_further_users_stay(self, program):
        xs, w = normals((3, 2, 4), (4, 4))
        self.assertIn("TensorListPopBack", check(program, xs, w / 2))

    def test_a_users_list_keeps_its_limit(self):
        run = graph_runs.on_tenon(graph_runs.run, own_list, normals(3))
        self.assertEqual(run.values, "InvalidArgumentError")

    def test_a_long_stack_is_dropped_without_recursion(self):
        run = graph_runs.on_tenon(graph_runs.run, long_loop, normals(()))
        self.assertEqual((run.values, run.calls["_TenonPush"]), ("InvalidArgumentError", 300_000))

    @parameterized.product(keeps=[True, False], depth=[5, 900])
    def test_a_product_adds_to_a_total_that_it_alone_needs(self, keeps, depth):
        inputs = normals((33, 50), (33, depth), (depth, 50))
        calls = check(functools.partial(running_total, keeps), *inputs, scale=np.sqrt(depth))
        self.assertEqual(calls["_TenonMatMul"], 1)

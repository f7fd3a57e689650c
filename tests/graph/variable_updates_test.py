"""Fused updates of variables, and weights that stay packed while their variables do not change."""

import concurrent.futures
import gc
import os
import tempfile

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tests.graph.graph_runs import normals


def _calls(trace, op):
    return sum(record.calls for record in trace.ops if record.op == op)


def _in_use():
    gc.collect()
    return tf.config.experimental.get_memory_info("TENON:0")["current"]


class UpdatesTest(parameterized.TestCase):
    def test_an_unnamed_optimizer_is_one_op_in_place(self):
        start, gradient = normals((3000, 70), (3000, 70))
        weight, first, second = tf.Variable(start), tf.Variable(0 * start), tf.Variable(0 * start)

        @tf.function
        def update(g):
            first.assign_add((g - first) * 0.1)
            second.assign(second * 0.99 + tf.square(g) * 0.01)
            weight.assign_sub(first / (tf.sqrt(second) + 0.5))

        g = tf.identity(gradient)
        update(g)
        tf.config.experimental.reset_memory_stats("TENON:0")
        with tensorflow_tenon.trace() as trace:
            update(g)
        memory = tf.config.experimental.get_memory_info("TENON:0")
        self.assertLess(memory["peak"] - memory["current"], start.nbytes)
        self.assertEqual(_calls(trace, "_TenonUpdate"), 1)
        self.assertEqual(_calls(trace, "AssignSubVariableOp") + _calls(trace, "ReadVariableOp"), 0)
        expected, m, v = np.float64(start), 0, 0
        for _ in range(2):
            m, v = m + (gradient - m) * 0.1, v * 0.99 + gradient**2 * 0.01
            expected -= m / (np.sqrt(v) + 0.5)
        np.testing.assert_allclose(weight, expected, atol=1e-6)

    @parameterized.parameters(False, True)
    def test_earlier_reads_keep_their_values(self, sparse_first):
        v = tf.Variable(np.ones(100, np.float32))
        if sparse_first:
            v.scatter_add(tf.IndexedSlices([0.0], [0]))

        @tf.function
        def update():
            before = v.read_value()
            v.assign(v * 3)
            between = v.read_value()
            v.assign_add(before)
            return before, between, before + v

        outside = v.read_value()
        with tensorflow_tenon.trace() as trace:
            results = update()
        update()
        self.assertIn("tuned", trace.routes("_TenonUpdate"))
        for actual, expected in zip([outside, *results, v], [1, 1, 3, 5, 16], strict=True):
            np.testing.assert_array_equal(actual, np.full(100, expected))

    def test_two_variables_swap(self):
        a, b = tf.Variable(np.ones(600, np.float32)), tf.Variable(np.full(600, 2, np.float32))

        @tf.function
        def swap():
            new_a, new_b = a * 0 + b, b * 0 + a
            a.assign(new_a), b.assign(new_b)
            a.assign_sub(a * 0 + tf.reduce_mean(a) / 4)

        swap()
        np.testing.assert_array_equal([a, b], [[1.5] * 600, [1] * 600])

    def test_one_variable_behind_two_handles(self):
        v = tf.Variable([1.0, 2.0])

        @tf.function
        def add_to_both(first, second, x):
            x = x * 2
            for handle in first, second:
                tf.raw_ops.AssignAddVariableOp(resource=handle, value=x)

        with tensorflow_tenon.trace() as trace:
            add_to_both(v.handle, tf.identity(v.handle), tf.ones(2))
        self.assertEqual(_calls(trace, "_TenonUpdate"), 1)
        np.testing.assert_array_equal(v, [5, 6])

    def test_threads_lose_no_update(self):
        v = tf.Variable(np.zeros(5000, np.float32))
        add = tf.function(lambda x: [v.assign_add(x * 2), x][1]).get_concrete_function(
            tf.TensorSpec([5000])
        )
        with tensorflow_tenon.trace() as trace, concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(add, [tf.ones(5000)] * 400))
        self.assertEqual(_calls(trace, "_TenonUpdate"), 400)
        np.testing.assert_array_equal(v, np.full(5000, 800))

    def test_errors_leave_the_variable_alone(self):
        v = tf.Variable([1.0, 2.0])
        update = tf.function(lambda x: v.assign_add(v * x), [tf.TensorSpec(None)])
        with self.assertRaises(tf.errors.InvalidArgumentError):
            update(tf.ones([3, 2]))
        np.testing.assert_array_equal(v, [1, 2])

    def test_an_uninitialized_variable(self):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            v = tf.Variable([1.0, 2.0])
            with self.assertRaises(tf.errors.FailedPreconditionError):
                session.run(v.assign_add(v.read_value() * 2))

    def test_a_v1_session_fetches_and_feeds_intermediates(self):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            x = tf.compat.v1.placeholder(tf.float32, [3])
            middle = tf.square(x + 1)
            end = tf.sqrt(middle * 4) - 1
            with tensorflow_tenon.trace() as trace:
                both = session.run([middle, end], {x: [0, 1, 2]})
                fed = session.run(end, {middle: [9, 16, 25]})
        self.assertEqual(trace.routes("_TenonFused"), {"tuned"})
        np.testing.assert_array_equal([*both, fed], [[1, 4, 9], [1, 3, 5], [5, 7, 9]])


def _restore(v, folder):
    path = tf.train.Checkpoint(v=tf.Variable(v * 2)).write(os.path.join(folder, "weights"))
    tf.train.Checkpoint(v=v).read(path)


_WRITERS = {
    "assign": lambda v, _: v.assign(v * 2),
    "assign_add": lambda v, _: v.assign_add(v),
    "slice": lambda v, _: v[:3].assign(v[:3] + 1),
    "scatter": lambda v, _: v.scatter_add(tf.IndexedSlices(tf.ones_like(v[:1]), [1])),
    "scatter_nd": lambda v, _: v.scatter_nd_add([[0, 0]], [1.0]),
    "apply": lambda v, _: tf.raw_ops.ResourceApplyGradientDescent(
        var=v.handle, alpha=0.5, delta=v * 1
    ),
    "fused": lambda v, _: tf.function(lambda: v.assign_sub(v * 0.5))(),
    "xla": lambda v, _: tf.function(lambda: v.assign_sub(v * 0.5), jit_compile=True)(),
    "restore": _restore,
    "in place": lambda v, _: tf.raw_ops.InplaceAdd(x=v.value(), i=[0], v=tf.ones_like(v[:1])),
}


class WeightCacheTest(parameterized.TestCase):
    @parameterized.parameters(list(_WRITERS))
    def test_no_write_leaves_stale_weights(self, writer):
        x, start = normals((20, 300), (300, 200))
        v = tf.Variable(start)
        product = tf.function(lambda x: x @ v)
        before = _in_use()
        product(x)
        self.assertGreaterEqual(_in_use() - before, start.nbytes, "nothing was cached")
        for _ in range(4):
            old = v.numpy()
            _WRITERS[writer](v, self.enter_context(tempfile.TemporaryDirectory()))
            self.assertFalse(np.array_equal(old, v.numpy()))
            for _ in range(2):
                np.testing.assert_allclose(product(x), np.float64(x) @ v.numpy(), atol=2e-3)

    def test_a_v1_variable_is_not_cached(self):
        x, start = normals((20, 30), (30, 20))
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            v = tf.raw_ops.VariableV2(shape=start.shape, dtype=tf.float32)
            product = tf.matmul(x, v)
            for scale in 1, 2:
                session.run(tf.raw_ops.Assign(ref=v, value=start * scale).op)
                np.testing.assert_allclose(session.run(product), x @ start * scale, atol=1e-4)

    def test_training_holds_nothing(self):
        x, start = normals((20, 300), (300, 200))
        v = tf.Variable(start)
        step = tf.function(lambda x: [v.assign_sub(v * tf.reduce_mean(x @ v)), 0][1])
        before = _in_use()
        step(x)
        self.assertLess(_in_use() - before, start.nbytes)

    def test_functions_share_packed_weights_and_give_them_back(self):
        x, start = normals((20, 300), (300, 200))
        v = tf.Variable(start)
        before = _in_use()
        functions = [tf.function(lambda x, i=i: x @ v + i) for i in range(4)]
        for function in functions:
            function(x)
        self.assertBetween(_in_use() - before, start.nbytes, 1.5 * start.nbytes)
        del functions, function
        self.assertLess(_in_use() - before, start.nbytes)

"""Fused updates of variables, and weights that stay packed while their variables do not change."""

import concurrent.futures
import gc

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

    @parameterized.parameters("adam", "sgd")
    def test_an_embedding_is_updated_without_a_second_table(self, name):
        import keras

        start, ids = normals((20000, 32))[0], np.int32([5, 19999, 5, 70])
        results = []
        for device in "CPU:0", "TENON:0":
            with tf.device(device):
                table, optimizer = tf.Variable(start), keras.optimizers.get(name)

                @tf.function
                def step(ids, table=table, optimizer=optimizer):
                    with tf.GradientTape() as tape:
                        loss = tf.reduce_sum(tf.sin(tf.gather(table.value(), ids)))
                    optimizer.apply(tape.gradient(loss, [table]), [table])

                for _ in range(2):
                    step(ids)
                tf.config.experimental.reset_memory_stats("TENON:0")
                step(ids[::-1].copy())
                memory = tf.config.experimental.get_memory_info("TENON:0")
                results.append(table.numpy())
        self.assertLess(memory["peak"] - memory["current"], start.nbytes / 4)
        np.testing.assert_allclose(*results, atol=1e-6)

    def test_an_eager_update_is_tuned_and_spares_earlier_reads(self):
        v = tf.Variable(tf.ones(50))
        before = v.read_value()
        with tensorflow_tenon.trace() as trace:
            v.assign_add(before * 3), v.assign_sub(before)
        self.assertEqual(trace.routes("AssignAddVariableOp"), {"tuned"})
        self.assertEqual(trace.routes("AssignSubVariableOp"), {"tuned"})
        np.testing.assert_array_equal([before, v], [[1] * 50, [3] * 50])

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
        self.assertEqual(trace.routes("_TenonUpdate"), {"tuned"})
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

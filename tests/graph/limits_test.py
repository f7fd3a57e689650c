"""What fusion must not add to a graph: a dependency, memory, or another order of operations."""

import threading

import numpy as np
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.ops import data_flow_ops

import tensorflow_tenon
from tests.graph.graph_runs import normals
from tests.support import processes

v1 = tf.compat.v1


def _fused_calls(trace):
    return sum(record.calls for record in trace.ops if record.op.startswith("_Tenon"))


class DependenciesTest(parameterized.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(tf.Graph().as_default())
        config = v1.ConfigProto(operation_timeout_in_ms=60_000, inter_op_parallelism_threads=3)
        self.session = self.enter_context(v1.Session(config=config))
        self.x = v1.placeholder(tf.float32, [4])
        self.hidden = tf.tanh(self.x * 2.0)

    def check(self, run):
        with tensorflow_tenon.trace() as trace:
            np.testing.assert_allclose(run({self.x: np.ones(4)}), np.tanh(2) ** 2, rtol=1e-6)
        self.assertEqual(_fused_calls(trace), 2)

    def test_a_step_may_dequeue_what_it_enqueues(self):
        queue = v1.FIFOQueue(2, [tf.float32], [[4]])
        put, result = queue.enqueue(self.hidden), tf.reduce_max(queue.dequeue() * self.hidden)
        self.check(lambda feed: self.session.run([put, result], feed)[1])

    def test_a_step_may_take_what_it_puts_into_a_barrier(self):
        barrier = data_flow_ops.Barrier([tf.float32], [[4]])
        put = barrier.insert_many(0, ["key"], tf.stack([self.hidden, self.hidden])[:1])
        result = tf.reduce_max(barrier.take_many(1)[2][0] * self.hidden)
        self.check(lambda feed: self.session.run([put, result], feed)[1])

    def test_a_python_function_may_wait_for_another(self):
        given, event = [], threading.Event()
        give = v1.py_func(
            lambda x: [given.append(x), event.set(), x][-1], [self.hidden], tf.float32
        )
        taken = v1.py_func(lambda: event.wait(60) and given[0], [], tf.float32)
        result = tf.reduce_max(taken * self.hidden)
        self.check(lambda feed: self.session.run([give, result], feed)[1])

    def test_a_partial_run_may_feed_what_it_has_fetched(self):
        later = v1.placeholder(tf.float32, [])
        first, second = tf.reduce_max(self.hidden), tf.reduce_max(self.hidden * later)

        def run(feed):
            handle = self.session.partial_run_setup([first, second], [self.x, later])
            fetched = self.session.partial_run(handle, first, feed)
            return self.session.partial_run(handle, second, {later: fetched})

        self.check(run)

    def test_a_partial_run_may_fetch_before_its_only_feed(self):
        v = v1.Variable(tf.ones(4))
        hidden = tf.tanh(v * 2.0)
        first, second = tf.reduce_max(hidden), tf.reduce_max(hidden * hidden * self.x)
        self.session.run(v.initializer)

        def run(feed):
            handle = self.session.partial_run_setup([first, second], [self.x])
            self.session.partial_run(handle, first)
            return self.session.partial_run(handle, second, feed)

        self.check(run)

    def test_nothing_is_computed_again_from_an_updated_v1_variable(self):
        w = v1.Variable(np.full(4, 8.0, "float32"), use_resource=False)
        decay, error = 0.25 * w, w - 2.0
        updated = v1.assign_sub(w, tf.maximum(decay, error))
        self.session.run(w.initializer)
        self.assertEqual(
            self.session.run(tf.reduce_max(tf.sign(updated) * 2.0 * decay + error)), 10
        )


class SizeTest(parameterized.TestCase):
    def test_a_running_average_holds_a_few_tensors(self):
        code = """
            import tensorflow as tf
            @tf.function
            def simulate(u):
                average = u
                for _ in range(40):
                    u = tf.nn.avg_pool2d(u, 3, 1, "SAME")
                    average = 0.9 * average + 0.1 * u
                return average
            import tensorflow_tenon
            with tensorflow_tenon.trace() as trace:
                simulate(tf.ones([1, 64, 64, 64]))
            print(sum(record.calls for record in trace.ops if record.op == "_TenonFused"))
            print(tf.config.experimental.get_memory_info("TENON:0")["peak"] >> 20)
        """
        calls, mebibytes = map(int, processes.run_python(code).stdout.split())
        self.assertGreaterEqual(calls, 10)
        self.assertLess(mebibytes, 20)

    def test_a_long_chain_is_one_step(self):
        def chain(module, x):
            y = x
            for _ in range(3000):
                y = module.tanh(y + x)
            return y

        (x,) = normals(16)
        with tensorflow_tenon.trace() as trace:
            result = tf.function(lambda x: chain(tf, x), autograph=False)(x)
        np.testing.assert_allclose(result, chain(np, np.float64(x)), rtol=1e-5)
        self.assertEqual(_fused_calls(trace), 1)

    def test_a_variable_is_updated_whole_or_not_at_all(self):
        code = """
            import numpy as np
            import tensorflow as tf
            v = tf.Variable(tf.zeros((2048, 512)))
            step = tf.function(lambda: tf.reduce_sum(v.assign_add(v * 0 + 1), 1))
            step()
            in_use = tf.config.experimental.get_memory_info("TENON:0")["current"]
            outcomes = set()
            for room in range(1 << 10, 48 << 10, 1 << 10):
                ballast = tf.zeros((16 << 20) - in_use - room, tf.int8)
                try:
                    outcomes.add(step() is not None)
                except tf.errors.ResourceExhaustedError:
                    outcomes.add(False)
                del ballast
                assert np.ptp(v.numpy()) == 0, room
            print(sorted(outcomes))
        """
        result = processes.run_python(code, TENON_MEMORY_LIMIT="16M", TF_NUM_INTRAOP_THREADS="3")
        self.assertEqual(result.stdout, "[False, True]\n")


class RoundingTest(parameterized.TestCase):
    def test_an_epilogue_adds_in_the_programs_order(self):
        big = tf.fill([4], 1.5 * 2**23)
        program = tf.function(lambda x, w, b, c: (x @ w + b - c) * b + b - c)
        with tensorflow_tenon.trace() as trace:
            result = program(tf.fill([2, 4], 0.3), tf.eye(4), big, big + 0)
        self.assertEqual(trace.routes("_TenonMatMul"), {"tuned"})
        np.testing.assert_array_equal(result, 0)

    @parameterized.product(relu=[tf.nn.relu, tf.nn.relu6], after_product=[False, True])
    def test_a_relu_gives_positive_zero(self, relu, after_product):
        program = tf.function(lambda x, w, keep: relu((x @ w if after_product else x) * keep))
        with tensorflow_tenon.trace() as trace:
            result = program(-tf.ones((2, 64)), tf.eye(64), tf.zeros(64))
        self.assertEqual(_fused_calls(trace), 1)
        self.assertFalse(np.signbit(result).any())

"""Regions: folded shapes, host steps, errors, the calling thread and the dump."""

import re
import threading

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tests.graph.graph_runs import normals
from tests.support import processes

v1 = tf.compat.v1


def _ops(trace):
    return {record.op for record in trace.ops} - {"_Arg", "_Retval"}


def _messages(module, x, source, target, weights):
    gathered = module.gather(x, source) * weights[:, None]
    return module.math.unsorted_segment_sum(gathered, target, 30)


class RegionsTest(parameterized.TestCase):
    def test_shape_arithmetic_and_views_take_no_step_for_any_shape(self):
        @tf.function(input_signature=[tf.TensorSpec([None, None, 6])])
        def heads(x):
            batch, length, _ = tf.unstack(tf.shape(x))
            split = tf.transpose(tf.reshape(x, [batch, length, 2, 3]), [0, 2, 1, 3])
            return tf.exp(split[:, 1, : length // 2 + 1]) * tf.cast(length, tf.float32)

        for length in range(1, 40):
            x = tf.constant(normals((2, length, 6))[0])
            with tensorflow_tenon.trace() as trace:
                y = heads(x)
            self.assertEqual(_ops(trace), {"_TenonFused"})
            np.testing.assert_allclose(y, np.exp(x[:, : length // 2 + 1, 3:]) * length, rtol=1e-6)

    def test_a_gather_that_is_summed_is_not_stored(self):
        x, weights = normals((30, 64), 50_000)
        source, target = np.random.default_rng(0).integers(30, size=(2, 50_000))
        inputs = [tf.identity(each) for each in (x, source, target, weights)]
        with tensorflow_tenon.trace() as trace:
            actual = tf.function(_messages)(tf, *inputs)
        self.assertEqual(_ops(trace), {"UnsortedSegmentSum"})
        with tf.device("CPU:0"):
            np.testing.assert_array_equal(actual, _messages(tf, *inputs))

    @parameterized.parameters(([7], [0], "indices.0. = 7 is not in"), ([0], [30], "out of range"))
    def test_a_wrong_index_has_stocks_error(self, source, target, message):
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            tf.function(_messages)(tf, tf.ones((7, 9)), *map(tf.constant, (source, target, [1.0])))

    def test_an_error_names_the_original_node(self):
        @tf.function(input_signature=[tf.TensorSpec(None)] * 2)
        def model(x, y):
            return tf.tanh(tf.multiply(tf.exp(x), y, name="culprit"))

        with self.assertRaises(tf.errors.InvalidArgumentError) as caught:
            model(tf.ones(2), tf.ones(3))
        self.assertRegex(str(caught.exception), "(?s)at node culprit defined.*Incompatible shapes")

    def test_an_assertion_comes_after_one_write_and_stops_the_next(self):
        v = tf.Variable([1.0])

        @tf.function
        def step(x):
            with tf.control_dependencies([v.assign_add(x * 2)]):
                check = tf.Assert(x[0] > 0, [x])
            with tf.control_dependencies([check]):
                v.assign_add(x * 100)

        with self.assertRaises(tf.errors.InvalidArgumentError):
            step(tf.constant([-1.0]))
        self.assertEqual(float(v[0]), -1)

    def test_an_endless_loop_can_be_timed_out(self):
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [])
            endless = tf.while_loop(lambda y: y < 2, lambda y: [tf.tanh(y)], [x])
            with (
                tensorflow_tenon.trace() as trace,
                self.assertRaises(tf.errors.DeadlineExceededError),
            ):
                session.run(endless, {x: 1}, v1.RunOptions(timeout_in_ms=300))
        self.assertNotIn("Switch", _ops(trace))

    def test_a_function_of_one_region_runs_on_the_calling_thread(self):
        code = """
            import resource
            import tensorflow as tf
            small, x = tf.function(lambda x: tf.tanh(x * x)), tf.ones(3)
            small(x)
            sleeps = lambda: resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            before = sleeps()
            for _ in range(1000):
                small(x)
            print(sleeps() - before)
        """
        self.assertLess(int(processes.run_python(code).stdout), 100)

    def test_that_thread_flushes_subnormal_numbers_only_meanwhile(self):
        tiny = tf.constant([1e-30])
        results = []
        thread = threading.Thread(
            target=lambda: results.extend(
                [tf.function(lambda x: x * 1e-10)(tiny), np.float32(1e-30) * np.float32(1e-10)]
            )
        )
        thread.start(), thread.join()
        self.assertEqual((float(results[0][0]), results[1] > 0), (0, True))

    def test_the_dump_shows_the_region_and_the_tasks_of_its_plan(self):
        code = """
            import tensorflow as tf
            layer = tf.function(lambda x: tf.nn.relu(tf.matmul(x, x, name="dense") + x[0]))
            layer(tf.ones((1024, 1024)))
        """
        text = processes.run_python(code, TENON_DUMP="on", TF_NUM_INTRAOP_THREADS="64").stderr
        self.assertRegex(text, r"tenon: region .*\n(  %.*\n)*  %\d+ = MatMul\(%\d+, %\d+\)  dense")
        (tasks,) = re.findall(r"(\d+) tasks  kernel MatMul \+ bias \+ relu", text)
        self.assertGreaterEqual(int(tasks), 64)

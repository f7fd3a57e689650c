"""Threads, errors, forks and exits."""

import concurrent.futures
import os
import time

import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest

import tensorflow_tenon
from tests.support import processes


def small_net():
    layers = keras.layers
    stack = [layers.Conv2D(16, 3, activation="relu"), layers.Flatten(), layers.Dense(8)]
    return keras.Sequential([keras.Input((16, 16, 8)), *stack])


def images(seed):
    return np.random.default_rng(seed).normal(size=(8, 16, 16, 8)).astype("float32")


def deterministic_weights():
    tf.config.experimental.enable_op_determinism()
    keras.utils.set_random_seed(0)
    model = small_net()
    model.compile("adam", "mse")
    with tensorflow_tenon.trace() as trace:
        model.fit(images(0), np.ones((8, 8)), batch_size=4, epochs=3, verbose=0)
    return [weight.tobytes() for weight in model.get_weights()], {op.route for op in trace.ops}


def idle_seconds():
    """Returns the CPU time of one idle second, once the freed memory has gone back."""
    time.sleep(2.5)
    begin = time.process_time()
    time.sleep(1)
    return time.process_time() - begin


class ThreadsTest(absltest.TestCase):
    def test_eight_threads_on_one_model(self):
        model, calls = small_net(), tf.Variable(0.0)
        predict = tf.function(lambda x: (calls.assign_add(1), model(x))[1])
        expected = [(model(images(seed)), predict(images(seed))) for seed in range(8)]

        def work(seed):
            for _ in range(10):
                np.testing.assert_array_equal(model(images(seed)), expected[seed][0])
                np.testing.assert_array_equal(predict(images(seed)), expected[seed][1])

        with tensorflow_tenon.trace() as trace, concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
        self.assertEqual(calls.numpy(), 88)
        self.assertEqual(trace.routes("Conv2D"), {"tuned"})

    def test_an_error_in_mid_step_leaks_nothing(self):
        model = small_net()

        @tf.function
        def step(x, index):
            with tf.device("CPU:0"):
                row = tf.gather(model(x), index)
            return model(x * tf.reduce_sum(row))

        def fail(times):
            for _ in range(times):
                with self.assertRaises(tf.errors.InvalidArgumentError):
                    step(images(0), tf.constant(99))
            return tf.config.experimental.get_memory_info("TENON:0")["current"]

        expected = step(images(0), tf.constant(0))
        before = fail(2)
        # One step's tensors may still be on their way out; fifty steps' would be 3 MB.
        self.assertLess(fail(50), before + 300_000)
        np.testing.assert_array_equal(step(images(0), tf.constant(0)), expected)

    def test_deterministic_runs_repeat_and_then_the_process_is_idle(self):
        worker = processes.worker(TF_DETERMINISTIC_OPS="1")
        first, second = (worker.submit(deterministic_weights).result() for _ in range(2))
        self.assertIn("tuned", first[1])
        self.assertEqual(first, second)
        self.assertLess(worker.submit(idle_seconds).result(), 0.02)

    def test_a_forked_child_reads_and_frees_tensors(self):
        tensors = [tf.ones(1 << 18) for _ in range(8)]
        tensors.pop()
        if (child := os.fork()) == 0:
            total = 0
            try:
                while tensors:
                    total += tensors.pop().numpy().sum()
            finally:
                os._exit(int(total != 7 << 18))
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_exit_with_work_in_flight(self):
        result = processes.run_python("""
            import tensorflow as tf
            weight = tf.Variable(tf.eye(256))
            endless = tf.data.Dataset.range(1 << 40).map(lambda _: weight @ weight)
            ahead = iter(endless.prefetch(999))
            next(ahead)
            tf.config.experimental.set_synchronous_execution(False)
            products = [weight @ weight for _ in range(200)]
            print(weight.device)
        """)
        self.assertEndsWith(result.stdout, "TENON:0\n")
        self.assertEmpty(processes.tenon_lines(result))

"""The device's memory: its figures, its limit, and giving it back."""

import gc
import os
import time

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from tests.support import processes

MIB = 1 << 20


def info():
    return tf.config.experimental.get_memory_info("TENON:0")


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def mebibytes(count):
    return tf.random.uniform([count * MIB // 4])


def past_the_limit():
    """Runs with 64 MiB, and returns what each attempt raised and what then worked."""
    kept, variable = mebibytes(40), tf.Variable(1.0)
    sort = tf.function(lambda x: tf.sort(x), jit_compile=True)
    attempts = [
        lambda: mebibytes(40),
        lambda: kept + 1,
        lambda: tf.function(lambda x: tf.sin(x) * variable)(kept),
        lambda: tf.reshape(kept[:4096], [-1, 1]) @ tf.reshape(kept[:4096], [1, -1]),
        lambda: tf.constant(np.ones(30 * MIB, "uint8")),
        lambda: [tf.constant(np.ones(10 * MIB, "uint8")) for _ in range(3)],
        lambda: tf.Variable(kept).assign_add(kept),
        lambda: tf.function(lambda: variable * np.arange(8 * MIB, dtype="float32"))(),
        lambda: sort(kept),
    ]
    raised = []
    for attempt in attempts:
        try:
            attempt()
            raised.append(None)
        except Exception as error:
            raised.append(type(error).__name__)
    kept = None
    gc.collect()
    return raised, info()["peak"], float(tf.reduce_mean(mebibytes(50)))


class MemoryTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        mebibytes(1)
        gc.collect()

    def test_figures_are_true(self):
        tf.config.experimental.reset_memory_stats("TENON:0")
        before = info()["current"]
        tensors = [mebibytes(3), tf.constant(np.ones(20 * MIB, "uint8"))]
        self.assertAlmostEqual(info()["current"] - before, 23 * MIB, delta=1024)
        del tensors
        self.assertAlmostEqual(info()["current"], before, delta=1024)
        self.assertAlmostEqual(info()["peak"] - before, 23 * MIB, delta=1024)
        tf.config.experimental.reset_memory_stats("TENON:0")
        self.assertEqual(info()["peak"], info()["current"])

    def test_freed_memory_goes_back_to_the_machine(self):
        tensors = [mebibytes(size) for size in [100] + [4] * 25]
        full = resident()
        del tensors
        deadline = time.monotonic() + 30
        while full - resident() < 190 * MIB and time.monotonic() < deadline:
            time.sleep(0.1)
        self.assertGreater(full - resident(), 190 * MIB)

    def test_more_than_the_machine_has(self):
        size = 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") + (1 << 40)
        with self.assertRaises(tf.errors.ResourceExhaustedError):
            tf.ones([size], tf.uint8)
        self.assertEqual(tf.reduce_sum(tf.ones(MIB)).numpy(), MIB)

    def test_past_the_limit_the_program_can_go_on(self):
        worker = processes.worker(TENON_MEMORY_LIMIT="64M")
        raised, peak, mean = worker.submit(past_the_limit).result()
        self.assertEqual(raised, ["ResourceExhaustedError"] * 9)
        self.assertBetween(peak, 40 * MIB, 64 * MIB)
        self.assertAlmostEqual(mean, 0.5, 2)

    def test_changing_shapes_level_off(self):
        weight = tf.Variable(tf.random.normal((3, 3, 4, 4)))

        @tf.function(input_signature=[tf.TensorSpec([4], tf.int32)])
        def step(shape):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.conv2d(tf.ones(shape), weight, 1, "SAME") ** 2)
            weight.assign_sub(1e-3 * tape.gradient(loss, weight))

        sizes = np.random.default_rng(0).integers(1, 56, (10000, 2))

        def run(sizes):
            for height, width in sizes:
                step(np.array([1, height, width, 4], "int32"))
            return info()["current"], resident()

        early, late = run(sizes[:2000]), run(sizes[2000:])
        self.assertLessEqual(late[0], early[0] + 1024)
        self.assertLess(late[1], early[1] + 16 * MIB)

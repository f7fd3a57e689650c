"""tensorflow_tenon.trace()."""

import threading
import time

import numpy as np
import tensorflow as tf
from absl.testing import absltest

import tensorflow_tenon
from tests.support import processes


def counts(trace, *ops):
    return {(record.op, record.route): record.calls for record in trace.ops if record.op in ops}


class TraceTest(absltest.TestCase):
    def setUp(self):
        super().setUp()
        self.single, self.untuned = tf.ones((8, 8)), tf.ones((8, 8), tf.complex64)

    def test_counts_each_route_and_nothing_outside(self):
        self.single @ self.single
        with tensorflow_tenon.trace() as trace:
            for x in (self.single, self.untuned, self.single):
                x @ x
            with tf.device("CPU:0"):
                self.single @ self.single
        self.single @ self.single
        self.assertEqual(counts(trace, "MatMul"), {("MatMul", "tuned"): 2, ("MatMul", "host"): 1})
        self.assertEqual(trace.routes("MatMul"), {"tuned", "host"})
        self.assertEmpty(trace.routes("Conv2D"))

    def test_times_lie_within_the_block_slowest_first(self):
        begin = time.perf_counter()
        with tensorflow_tenon.trace() as trace:
            tf.sin(self.untuned @ self.untuned)
        seconds = [record.seconds for record in trace.ops]
        self.assertEqual(seconds, sorted(seconds, reverse=True))
        self.assertGreater(min(seconds), 0)
        self.assertLess(sum(seconds), time.perf_counter() - begin)

    def test_counts_bytes_by_direction(self):
        code = """
            import tensorflow as tf
            import tensorflow_tenon
            with tf.device("CPU:0"):
                x = tf.ones(1000, tf.float64)
            with tensorflow_tenon.trace() as trace:
                tf.cast(x, tf.float32).numpy()
            print(*trace.bytes_copied.items())
        """
        # Only checked mode copies between the CPU and the device.
        self.assertEqual(
            processes.run_python(code, TENON_CHECK="1").stdout,
            "('to_device', 8000) ('to_host', 4000) ('on_device', 0)\n",
        )

    def test_tensors_cross_without_a_copy(self):
        for size in 1, 1000, 1 << 22:
            array = np.arange(size, dtype="float32")
            with tensorflow_tenon.trace() as trace:
                tensor = tf.constant(array)
                result = (-tensor).numpy()
            self.assertEndsWith(tensor.backing_device, "TENON:0")
            self.assertEqual(sum(trace.bytes_copied.values()), 0)
            np.testing.assert_array_equal(result, -array)
            np.testing.assert_array_equal(tensor, array)

    def test_nesting(self):
        with tensorflow_tenon.trace() as outer:
            tf.sin(self.untuned)
            with tensorflow_tenon.trace() as inner:
                tf.sin(self.untuned)
            tf.sin(self.untuned)
        self.assertEqual(counts(inner, "Sin"), {("Sin", "host"): 1})
        self.assertEqual(counts(outer, "Sin"), {("Sin", "host"): 3})

    def test_sees_other_threads_and_survives_an_exception(self):
        with self.assertRaises(KeyError), tensorflow_tenon.trace() as trace:
            thread = threading.Thread(target=tf.sin, args=[self.untuned])
            thread.start()
            thread.join()
            raise KeyError
        self.assertEqual(counts(trace, "Sin"), {("Sin", "host"): 1})

    def test_table(self):
        with tensorflow_tenon.trace() as trace:
            (self.single @ self.single).numpy()
        lines = str(trace).splitlines()
        self.assertEqual(lines[0].split(), ["op", "route", "count", "ms"])
        self.assertRegex(str(trace), r"(?m)^MatMul +tuned +1 +\d+\.\d{3}$")
        self.assertLen({len(line) for line in lines[:-2]}, 1)
        self.assertEqual(lines[-2], "bytes copied: 0 to device, 0 to host, 0 on device")
        self.assertEqual(lines[-1], f"instruction set: {trace.isa}")

"""ArrayContainer's behaviour, on the CPU and on the device."""

import concurrent.futures
import gc
import random

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tensorflow_tenon import ArrayContainer, _ops

on_both_devices = parameterized.parameters("/device:CPU:0", "/device:TENON:0")
Invalid = tf.errors.InvalidArgumentError


def contents(array):
    return [array.get(i).numpy().tolist() for i in range(int(array.size()))]


def filled(*values, dtype=tf.float32, **names):
    array = ArrayContainer(dtype, **names)
    for value in values:
        array.append(value)
    return array


def device_bytes():
    gc.collect()
    return tf.config.experimental.get_memory_info("TENON:0")["current"]


class ArrayContainerTest(parameterized.TestCase):
    @on_both_devices
    def test_behaves_as_a_list(self, device):
        rng, expected = random.Random(0), []
        with tf.device(device), tensorflow_tenon.trace() as trace:
            array = ArrayContainer(tf.int32)
            for step in range(200):
                value = np.full([rng.randrange(3) for _ in range(rng.randrange(4))], step, np.int32)
                if step == 60:
                    array.clear()
                    expected.clear()
                elif expected and rng.random() < 0.4:
                    index = rng.randrange(len(expected))
                    array.set(tf.constant(index, tf.int32), value)
                    expected[index] = value
                else:
                    array.append(value)
                    expected.append(value)
            self.assertEqual(array.size(), len(expected))
            for index, value in enumerate(expected):
                np.testing.assert_array_equal(array.get(index).numpy(), value, strict=True)
        for method in ("Create", "Append", "Set", "Get", "GetSize", "Clear"):
            routes = trace.routes(f"TenonArrayContainer{method}")
            self.assertEqual(routes, {"host"} if "TENON" in device else set(), method)

    @parameterized.parameters(
        "bool", "uint8", "int32", "int64", "bfloat16", "float16", "float64", "complex128", "string"
    )
    def test_stacks_in_a_function(self, dtype):
        numbers = tf.constant([[0, 1], [2, 3], [4, 0]])
        values = tf.strings.as_string(numbers) if dtype == "string" else tf.cast(numbers, dtype)
        array = ArrayContainer(dtype)

        @tf.function
        def fill(values):
            for value in values:
                array.append(value)
            return array.stack()

        with tensorflow_tenon.trace() as trace:
            np.testing.assert_array_equal(fill(values).numpy(), values.numpy(), strict=True)
        self.assertEqual(trace.routes("TenonArrayContainerStack"), {"host"})

    def test_stacks_nothing(self):
        self.assertEqual(ArrayContainer(tf.float32).stack().shape, [0])
        self.assertEqual(filled([], []).stack().shape, [2, 0])

    def test_one_made_in_a_function_is_new_for_each_call(self):
        count = tf.function(lambda: filled(1.0, 2.0).size())
        self.assertEqual([int(count()), int(count())], [2, 2])

    def test_gradients_pass_it_by(self):
        array, x = filled(3.0), tf.constant(2.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.function(lambda x: x * array.get(0))(x)
        self.assertEqual(tape.gradient(y, x), 3.0)

    @on_both_devices
    def test_errors_name_both_values_and_change_nothing(self, device):
        with tf.device(device):
            array = filled(1.0, [2.0, 3.0])
        for message, call in [
            ("float32, not int32", lambda: array.append(tf.constant(1))),
            ("float32, not float64", lambda: array.append(np.zeros(2))),
            ("float32, not string", lambda: array.set(0, "one")),
            ("Index 2 .* size 2", lambda: array.get(2)),
            ("Index -1 .* size 2", lambda: array.get(-1)),
            ("Index 4294967296 .* size 2", lambda: array.set(2**32, 0.0)),
            (r"element 0, of shape \[\], with element 1, of shape \[2\]", array.stack),
        ]:
            self.assertRaisesRegex(Invalid, message, call)
        self.assertRaisesRegex(Invalid, "Index 7 .* size 2", tf.function(array.get), 7)
        self.assertRaisesRegex(Invalid, r"index must have rank 0.*\[0\]", array.get, [])
        self.assertRaisesRegex(TypeError, "integer, but is float32", array.get, 0.5)
        self.assertEqual(contents(array), [1.0, [2.0, 3.0]])

    @parameterized.parameters(
        ("int8", 300),
        ("int8", [[0, 1], [-129, 2]]),
        ("int8", range(200)),
        ("int8", [True, 128]),
        ("int8", [np.int64(300)]),
        ("int8", [np.array([1, 300])]),
        ("int8", [np.array([1.5])]),
        ("uint8", -1),
        ("int32", 2**31),
        ("uint32", 2**32),
        ("int64", 2**63),
        ("uint64", [1, -1]),
        ("uint64", 2**64),
        ("bool", [np.int8(2)]),
        ("float16", 70000),
        ("float16", [1.0, -1e5]),
        ("bfloat16", 1e39),
        ("float32", 1e39),
        ("float32", [np.array([1e39])]),
        ("float32", [np.complex64(1j)]),
        ("float64", 10**400),
        ("complex64", 1e39j),
    )
    def test_a_number_that_does_not_fit_is_refused(self, dtype, value):
        array = filled(tf.zeros([], dtype), dtype=dtype)
        in_a_function = tf.function(lambda: array.append(value), autograph=False)
        for call in (lambda: array.append(value), lambda: array.set(0, value), in_a_function):
            self.assertRaisesRegex(Invalid, f"value holds .*, which does not fit in {dtype}", call)
        self.assertEqual(contents(array), [0])

    @parameterized.parameters(
        ("int8", [-128, 127]),
        ("int8", [np.int64(-128), 127]),
        ("uint64", [1, 2**64 - 1]),
        ("bool", [True, False]),
        ("float16", [65504, 0.1, float("inf"), float("nan")]),
        ("bfloat16", [3e38, 1e-60]),
        ("float32", [2**24 + 1]),
        ("complex64", [1 + 0j, 0.1j]),
    )
    def test_a_number_that_fits_is_at_most_rounded(self, dtype, value):
        stored = filled(value, dtype=dtype).get(0).numpy()
        self.assertEqual(stored.tobytes(), np.array(value, stored.dtype).tobytes())

    def test_no_other_number_is_changed_to_fit(self):
        for dtype, value in [
            ("int8", 1.5),
            ("int8", [1, 2.5]),
            ("int8", np.int64(300)),
            ("int8", [tf.constant(1, tf.int8), 300]),
            ("bool", 2),
            ("bool", 0.5),
            ("float32", 1j),
            ("qint8", 300),
        ]:
            self.assertRaises(Invalid, ArrayContainer(dtype).append, value)
        self.assertRaisesRegex(Invalid, "index holds 18446744073709551616", filled(1.0).get, 2**64)

    def test_refuses_other_handles_and_types(self):
        size = _ops.library().tenon_array_container_get_size
        self.assertRaisesRegex(Invalid, "ArrayContainer", size, tf.Variable(1.0).handle)
        handles = tf.reshape(filled().resource_handle, [1])
        self.assertRaisesRegex(Invalid, "handle must have rank 0", size, handles)
        self.assertRaisesRegex(TypeError, "cannot hold variant", ArrayContainer, tf.variant)

    def test_shape_functions(self):
        with tf.Graph().as_default():
            array = ArrayContainer(tf.float32)
            self.assertEqual(array.resource_handle.shape, [])
            self.assertEqual(array.size().shape, [])
            self.assertIsNone(array.get(0).shape.rank)
            self.assertRaisesRegex(ValueError, "rank 0", array.get, [0, 1])

    def test_is_shared_by_name_while_a_handle_lives(self):
        first = filled(1.0, shared_name="a")
        second = filled(2.0, shared_name="a")
        self.assertEqual(contents(first), [1.0, 2.0])
        self.assertEmpty(contents(filled(shared_name="a", container="elsewhere")))
        with self.assertRaisesRegex(Invalid, "float32, not int64"):
            ArrayContainer(tf.int64, shared_name="a")
        del first
        self.assertEqual(contents(second), [1.0, 2.0])
        del second
        gc.collect()
        self.assertEmpty(contents(filled(dtype=tf.int64, shared_name="a")))

    def test_accounts_for_its_memory_and_frees_it(self):
        megabyte, slack = 1 << 20, 1 << 12
        before = device_bytes()
        # A slice shares its buffer with the whole, which the container must not keep.
        array = filled(tf.ones([8, megabyte // 4])[:1], tf.ones(megabyte // 2))
        for change, megabytes in [
            (lambda: None, 3),
            (lambda: array.set(1, tf.ones(megabyte // 4)), 2),
            (array.clear, 0),
            (lambda: array.append(tf.ones(megabyte)), 4),
        ]:
            change()
            self.assertAlmostEqual(int(array.memory_used()), megabytes * megabyte, delta=slack)
            self.assertAlmostEqual(device_bytes() - before, megabytes * megabyte, delta=slack)
        handle, array = array.resource_handle, None
        del change
        self.assertGreater(device_bytes() - before, megabyte)
        del handle
        self.assertLess(device_bytes() - before, slack)

    def test_threads_lose_nothing(self):
        array = ArrayContainer(tf.int64, shared_name="threads")

        def work(thread):
            for i in range(200):
                own = ArrayContainer(tf.int64, shared_name="threads")
                own.append([200 * thread + i] * 2)
                first, second = own.get(i).numpy()
                self.assertEqual(first, second)
                # This one is freed and made again under its name, by all threads at once.
                self.assertGreater(int(filled(1.0, shared_name="fleeting").size()), 0)

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        self.assertEqual(sorted(array.stack().numpy()[:, 0]), list(range(800)))

    def test_a_million_appends_move_the_index_a_few_times(self):
        array = ArrayContainer(tf.int64)

        @tf.function
        def fill(start, stop):
            for i in tf.range(start, stop, 20):
                for offset in range(20):
                    array.append(i + offset)
            return array.memory_used() - 8 * stop

        edges = tf.range(0, 10**6 + 1, 10**4, dtype=tf.int64)
        index_bytes = [int(fill(edges[i], edges[i + 1])) for i in range(100)]
        # Each move of the index copies it once, so geometric growth is constant time per append.
        sizes = sorted(set(index_bytes))
        self.assertLess(sum(sizes), 3 * sizes[-1])
        self.assertLess(sizes[-1], 100 * 10**6)
        np.testing.assert_array_equal(array.stack(), np.arange(10**6))

    @on_both_devices
    def test_lasts_as_long_as_its_session(self, device):
        with tf.Graph().as_default(), tf.device(device):
            array, other = ArrayContainer(tf.float32), ArrayContainer(tf.float32)
            value = tf.compat.v1.placeholder(tf.float32)
            append = array.append(value)
            for _ in range(2):
                with tf.compat.v1.Session() as session:
                    fed = np.zeros(64, np.float32)
                    for _ in range(3):
                        session.run(append, {value: fed})
                        fed += 1
                    self.assertEqual(session.run(array.stack())[:, 0].tolist(), [0, 1, 2])
                    self.assertEqual(session.run(other.size()), 0)

    @on_both_devices
    def test_handle_has_the_right_fields(self, device):
        with tf.device(device):
            array = ArrayContainer(tf.float32, container="shelf", shared_name="jar")
        self.assertIn(
            f'name="jar", device="/job:localhost/replica:0/task:0{device}", '
            'container="shelf", type="tenon::ArrayContainer"',
            str(array.resource_handle),
        )

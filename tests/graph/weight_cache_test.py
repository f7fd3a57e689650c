"""Packed weights are kept from run to run, and never outlive a change to their source."""

import ctypes
import gc
import mmap
import os
import tempfile

import numpy as np
import tensorflow as tf
from absl.testing import parameterized

from tests.graph.graph_runs import normals
from tests.support import processes


def _in_use():
    gc.collect()  # Earlier tests' functions hold their entries until then.
    return tf.config.experimental.get_memory_info("TENON:0")["current"]


def _restore(v, folder):
    path = tf.train.Checkpoint(v=tf.Variable(v * 2)).write(os.path.join(folder, "weights"))
    tf.train.Checkpoint(v=v).read(path)


def _add_in_place_on_cpu(v, _):
    with tf.device("CPU:0"):
        tf.raw_ops.InplaceAdd(x=v.value(), i=[0], v=tf.ones_like(v[:1]))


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
    "jit": lambda v, _: tf.function(lambda: v.assign_sub(v * 0.5), jit_compile=True)(),
    # Random numbers keep a function on XLA.
    "xla": lambda v, _: tf.function(
        lambda: v.assign_sub(v * tf.random.uniform([], 0.1)), jit_compile=True
    )(),
    "restore": _restore,
    "in place on the CPU": _add_in_place_on_cpu,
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

    def test_a_filter_of_one_dimension_is_cached_and_follows_its_updates(self):
        x, start = normals((2, 40, 48), (5, 48, 64))
        v = tf.Variable(start)
        convolve = tf.function(lambda x: tf.nn.conv1d(x, v, 1, "VALID"))
        before = _in_use()
        convolve(x)
        self.assertGreaterEqual(_in_use() - before, start.nbytes, "nothing was cached")
        v.assign(start[::-1])
        patches = np.lib.stride_tricks.sliding_window_view(np.float64(x), 5, axis=1)
        exact = np.einsum("bwct,tcn->bwn", patches, start[::-1])
        np.testing.assert_allclose(convolve(x), exact, atol=2e-4)

    @parameterized.parameters(1, 2, 3)
    def test_a_transposed_filter_is_cached_and_follows_its_updates(self, rank):
        x, start = normals((2, *[3] * rank, 64), (*[2] * rank, 48, 64))
        v = tf.Variable(start)
        convolve = tf.function(lambda x: tf.nn.conv_transpose(x, v, (2, *[6] * rank, 48), 2))
        before = _in_use()
        convolve(x)
        self.assertGreaterEqual(_in_use() - before, start.nbytes, "nothing was cached")
        v.assign(start[::-1])
        # The taps do not overlap, so each is a matmul into its own pixels.
        exact = np.empty((2, *[6] * rank, 48))
        for tap in np.ndindex(start.shape[:rank]):
            exact[(..., *[slice(i, None, 2) for i in tap], slice(None))] = (
                np.float64(x) @ start[::-1][tap].T
            )
        np.testing.assert_allclose(convolve(x), exact, atol=2e-4)

    def test_a_transposed_filter_is_not_cached_beside_its_gradient(self):
        x, start = normals((2, 3, 3, 64), (2, 2, 48, 64))
        v = tf.Variable(start)

        @tf.function
        def step(x):
            y = tf.nn.conv2d_transpose(x, v, (2, 6, 6, 48), 2)
            return tf.norm(tf.gradients(y * y, v)[0])

        before = _in_use()
        step(x)
        self.assertLess(_in_use() - before, start.nbytes)

    def test_transposed_filters_of_two_shapes_in_one_variable_are_cached_apart(self):
        x, start = normals((2, 1, 1, 16), (6, 8, 16))
        v = tf.Variable(start)

        @tf.function
        def convolve(x, taps):
            return tf.nn.conv2d_transpose(x, tf.reshape(v, (*taps, 8, 16)), (2, 2, 2, 8), 3)

        for taps in (2, 3), (3, 2):
            used = np.float64(start).reshape(*taps, 8, 16)[:2, :2]
            exact = np.einsum("bn,yxcn->byxc", x[:, 0, 0], used)
            np.testing.assert_allclose(convolve(x, taps), exact, atol=1e-5)

    def test_a_v1_variable_follows_its_updates(self):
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

    def test_an_alias_of_a_v1_variable_follows_its_updates(self):
        v1 = tf.compat.v1
        with tf.Graph().as_default(), v1.Session() as session:
            w = v1.Variable(np.ones((1, 16, 16), "float32"), use_resource=False)
            x, count = v1.placeholder(tf.float32, [4, 16]), v1.placeholder(tf.int32, [])
            layers = tf.convert_to_tensor(w)
            y = tf.while_loop(lambda i, _: i < count, lambda i, h: (i + 1, h @ layers[i]), (0, x))
            gradient, update = tf.gradients(y[1], x)[0], v1.assign_add(w, tf.ones_like(w)).op
            session.run(w.initializer)
            for weight in range(1, 5):
                np.testing.assert_array_equal(
                    session.run(gradient, {x: np.ones((4, 16)), count: 1}), 16 * weight
                )
                session.run(update)

    @parameterized.parameters(64, 2048)
    def test_a_borrowed_buffer_may_change(self, size):
        shared = np.frombuffer(mmap.mmap(-1, 4 * size * size), "float32").reshape(size, size)
        v = tf.Variable(tf.zeros((size, size)))
        product = tf.function(lambda: tf.ones((4, size)) @ v)
        for weight in 1, 2, 3:
            shared[:] = weight
            v.assign(tf.experimental.dlpack.from_dlpack(shared.__dlpack__()))
            np.testing.assert_array_equal(product(), weight * size)

    def test_an_array_that_an_op_borrows_may_change(self):
        shared = np.frombuffer(mmap.mmap(-1, 4 * 64 * 64), "float32").reshape(64, 64)
        v = tf.Variable(tf.raw_ops.Identity(input=shared))
        product = tf.function(lambda: tf.ones((4, 64)) @ v)
        for weight in 1, 2, 3:
            shared[:] = weight
            np.testing.assert_array_equal(product(), weight * 64)

    def test_a_write_on_a_second_cpu_counts(self):
        code = """
            import tensorflow as tf
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(
                cpu, [tf.config.LogicalDeviceConfiguration()] * 2
            )
            v = tf.Variable(tf.ones((64, 64)))
            product = tf.function(lambda: tf.ones((4, 64)) @ v)
            product()
            with tf.device("CPU:1"):
                tf.raw_ops.InplaceAdd(x=v.value(), i=[0], v=tf.ones((1, 64)))
            print(product()[0, 0].numpy())
        """
        self.assertEqual(processes.run_python(code).stdout, "65.0\n")

    def test_a_lent_buffer_may_change_and_is_cached_again_afterwards(self):
        v = tf.Variable(tf.ones((64, 64)))
        product = tf.function(lambda: tf.ones((4, 64)) @ v)
        product()
        capsule = tf.experimental.dlpack.to_dlpack(v.value())
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        values = np.ctypeslib.as_array(ctypes.POINTER(ctypes.c_float).from_address(tensor), [64**2])
        for weight in 2, 3:
            values[:] = weight
            np.testing.assert_array_equal(product(), weight * 64)
        del capsule
        before = _in_use()
        product()
        self.assertGreaterEqual(_in_use() - before, values.nbytes)

    def test_weights_from_numpy_are_cached_however_they_were_aligned(self):
        variables = [tf.Variable(np.ones((32 + i, 32), "float32")) for i in range(40)]
        products = tf.function(
            lambda: [tf.reduce_sum(tf.ones((4, v.shape[0])) @ v) for v in variables]
        )
        before = _in_use()
        products()
        self.assertGreaterEqual(_in_use() - before, sum(v.numpy().nbytes for v in variables))

    def test_the_cache_gives_way_to_tensors(self):
        code = """
            import tensorflow as tf
            in_use = lambda: tf.config.experimental.get_memory_info("TENON:0")["current"] >> 20
            # All ones would be packed in 16 bits.
            v = tf.Variable(tf.ones((2048, 1)) * tf.linspace(1.0, 0.1, 2048))
            product = tf.function(lambda: tf.ones((4, 2048)) @ v)
            product()
            print(in_use())
            large = tf.ones((56, 512, 512))
            print(in_use(), product()[0, 0].numpy())
        """
        result = processes.run_python(code, TENON_MEMORY_LIMIT="80M")
        self.assertEqual(result.stdout.split(), ["32", "72", "2048.0"])

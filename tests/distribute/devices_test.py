"""Several devices in one process, and the strategies over them."""

import functools

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tests.support import processes

DEVICES = ["TENON:0", "TENON:1", "TENON:2"]
LIMIT = 384 << 20


def with_three_devices(function, *arguments):
    worker = processes.worker(TENON_DEVICES="3", TENON_MEMORY_LIMIT=str(LIMIT))
    return worker.submit(function, *arguments).result()


def in_use():
    return np.array([tf.config.experimental.get_memory_info(d)["current"] for d in DEVICES])


def hold_a_variable(device):
    before = in_use()
    with tf.device(device):
        variable = tf.Variable(tf.ones(1 << 18))
    held = in_use() - before
    del variable
    return held, in_use() - before


def peaks_of_a_product(device):
    with tf.device(device):
        x = tf.ones((900, 900))
        for name in DEVICES:
            tf.config.experimental.reset_memory_stats(name)
        before = in_use()
        x @ x
    return [tf.config.experimental.get_memory_info(d)["peak"] for d in DEVICES] - before


def fill_each_device():
    held, outcomes = [], []
    for device in [*DEVICES, DEVICES[1]]:
        try:
            with tf.device(device):
                held.append(tf.fill([LIMIT // 6], 1.0))
            outcomes.append("fits")
        except tf.errors.ResourceExhaustedError:
            outcomes.append("refused")
    return outcomes


def work_on(device):
    with tf.device(device), tensorflow_tenon.trace() as trace:
        variable, count = tf.Variable([[1.0, 2.0], [3.0, 4.0]]), tf.Variable(1)
        earlier = variable.read_value()

        def step():
            count.assign_add(1)
            return variable.assign(variable @ variable + 1)

        # Random numbers keep a function on XLA.
        on_xla = tf.function(lambda: (step(), tf.random.uniform([])), jit_compile=True)
        results = [earlier, tf.function(step)(), on_xla()[0]]
        ir = tf.function(lambda: -variable, jit_compile=True).experimental_get_compiler_ir()()
    places = {tensor.backing_device for tensor in results} | {variable.device}
    routes = {record.route for record in trace.ops}
    return [result.numpy() for result in results], count.numpy(), places, routes, ir


def pass_around(size):
    array = np.arange(size, dtype="float32")

    def around(x):
        for device in DEVICES[1:]:
            with tf.device(device):
                x = -x * 2
        return x

    with tf.device(DEVICES[0]):
        x = tf.identity(array)
        items = tf.TensorArray(tf.float32, 2).unstack([1.0, 2.0])
    with tensorflow_tenon.trace() as trace:
        results = [around(x), tf.function(around)(x)]
    with tf.device(DEVICES[2]):
        words = tf.identity(tf.constant(["a", "b"])).numpy()
        listed = tf.function(lambda: items.stack())().numpy()
    for result in results:
        np.testing.assert_array_equal(result, 4 * array)
    np.testing.assert_array_equal(x, array)
    return trace.bytes_copied["on_device"], list(words), list(listed)


@functools.cache
def mirrored():
    # As on stock, a second one in the process would reuse the keys of the first one's collectives.
    return tf.distribute.MirroredStrategy(DEVICES)


def all_reduce(size):
    strategy = mirrored()

    def replica():
        context = tf.distribute.get_replica_context()
        scale = tf.cast(context.replica_id_in_sync_group + 1, tf.float32)
        return context.all_reduce("SUM", tf.cast(tf.range(size) % 999, tf.float32) * scale)

    results = strategy.experimental_local_results(tf.function(lambda: strategy.run(replica))())
    return [np.array_equal(result, np.arange(size) % 999 * 6) for result in results]


def fit(kind):
    strategy = {
        "none": tf.distribute.get_strategy,
        "one": lambda: tf.distribute.OneDeviceStrategy(DEVICES[2]),
        "mirrored": mirrored,
    }[kind]()
    random = np.random.default_rng(0)
    x, y = random.normal(size=(96, 8, 8, 3)).astype("float32"), random.integers(4, size=96)
    with strategy.scope():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Conv2D(8, 3, activation="tanh"), keras.layers.Flatten()]
        model = keras.Sequential([keras.Input(x.shape[1:]), *layers, keras.layers.Dense(4)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.SGD(0.1, momentum=0.9), loss)
    with tensorflow_tenon.trace() as trace:
        model.fit(x, y, batch_size=24, epochs=2, shuffle=False, verbose=0)
    copies = strategy.experimental_local_results(model.weights[0].value)
    calls = {(r.op, r.route): r.calls for r in trace.ops}
    places = [copy.device.partition("device:")[2] for copy in copies]
    return model.get_weights(), places, calls.get(("Conv2DBackpropFilter", "tuned"))


class DevicesTest(parameterized.TestCase):
    @parameterized.parameters(0, 2)
    def test_each_counts_its_own_tensors_and_scratch(self, index):
        held, left = with_three_devices(hold_a_variable, DEVICES[index])
        np.testing.assert_array_equal(held >> 12, np.eye(3)[index] * 256)
        self.assertLess(abs(left).max(), 1 << 12)
        peaks = with_three_devices(peaks_of_a_product, DEVICES[index])
        self.assertGreater(peaks[index], 900 * 900 * 4)  # The result, and packed panels.
        self.assertEqual(peaks.sum(), peaks[index])

    def test_each_has_its_own_limit(self):
        self.assertEqual(with_three_devices(fill_each_device), ["fits"] * 3 + ["refused"])

    @parameterized.parameters(DEVICES)
    def test_variables_fusion_and_xla(self, device):
        results, count, places, routes, ir = with_three_devices(work_on, device)
        expected = [np.array([[1.0, 2.0], [3.0, 4.0]])]
        for _ in range(2):
            expected.append(expected[-1] @ expected[-1] + 1)
        np.testing.assert_array_equal(results, expected)
        self.assertEqual(count, 3)
        self.assertEqual({place.partition("device:")[2] for place in places}, {device})
        self.assertEqual(routes, {"host", "tuned", "xla"})
        self.assertIn("negate", ir)

    @parameterized.parameters(1000, 5 << 20)
    def test_copies_between_devices(self, size):
        copied, words, listed = with_three_devices(pass_around, size)
        self.assertGreaterEqual(copied, 3 * size * 4)
        self.assertEqual((words, listed), ([b"a", b"b"], [1, 2]))

    @parameterized.parameters(5, 13 << 20)
    def test_all_reduce(self, size):
        self.assertEqual(with_three_devices(all_reduce, size), [True] * 3)

    @parameterized.parameters(("one", DEVICES[2:]), ("mirrored", DEVICES))
    def test_strategies_train_to_stocks_weights(self, kind, devices):
        weights, places, tuned_calls = with_three_devices(fit, kind)
        self.assertEqual((places, tuned_calls), (devices, 8 * len(devices)))
        for found, expected in zip(weights, processes.on_stock(fit, "none")[0], strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-6)

    def test_hidden_devices_and_sessions(self):
        code = """
            import tensorflow as tf
            physical = tf.config.list_physical_devices("TENON")
            tf.config.set_visible_devices(physical[1:], "TENON")
            print(len(physical), *[d.name for d in tf.config.list_logical_devices("TENON")])
            config = tf.compat.v1.ConfigProto(device_count={"TENON": 1})
            with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
                print(*[d.device_type for d in session.list_devices()])
            traced = tf.function(lambda: tf.function(lambda: tf.ones(2))()).get_concrete_function()
            print(b"TENON" in traced.graph.as_graph_def().SerializeToString())
        """
        lines = processes.run_python(code, TENON_DEVICES="3").stdout.splitlines()
        self.assertEqual(lines, ["3 /device:TENON:0 /device:TENON:1", "CPU TENON", "False"])

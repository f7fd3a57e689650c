"""Nothing fails or differs because of which of the two devices an op or a variable is on."""

import contextlib
import functools
import itertools

import keras
import tensorflow as tf
from absl.testing import absltest
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.data.experimental.ops import distribute, map_defun

from tests.drop_in.comparison import compare, data, same_as_stock

v1 = tf.compat.v1

# For the first variable, the second, and the ops: whether it is under a CPU scope. Then whether the
# program is a tf.function.
PLACES = list(itertools.product([False, True], repeat=4))


def scope(on_cpu):
    return tf.device("CPU:0") if on_cpu else contextlib.nullcontext()


def placed(program, first, second, ops, compiled):
    variables = []
    for seed, on_cpu in enumerate([first, second]):
        with scope(on_cpu):
            variables.append(tf.Variable(data(4, 4, seed=seed) / 4))

    def run():
        with scope(ops):
            return program(*variables)

    return [(tf.function(run, autograph=False) if compiled else run)(), *variables]


@functools.cache
def server():
    return tf.distribute.Server({"worker": ["127.0.0.1:0"]})


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def feature_space_step():
    space = keras.utils.FeatureSpace(
        {"size": "float_normalized", "colour": "string_categorical"}, output_mode="concat"
    )
    rows = tf.data.Dataset.from_tensor_slices({"size": data(8), "colour": list("abcaabca")})
    space.adapt(rows)
    inputs = space.get_inputs()
    model = keras.Model(inputs, keras.layers.Dense(2)(space.get_encoded_features()))
    model.compile("sgd", "mse")
    model.fit(rows.map(lambda row: (row, [0.0, 1.0])).batch(4), verbose=0, shuffle=False)
    return model.weights


def strings_between_numbers(x):
    return tf.function(lambda x: tf.strings.to_number(tf.strings.as_string(x * 2)) + 1)(x)


def partly_on_cpu():
    def program(x):
        with tf.device("CPU:0"):
            y = tf.sort(x + 1)
        return y, tf.cumsum(y)

    return tf.function(program)(data(8))


class EitherDeviceTest(absltest.TestCase):
    @same_as_stock("", PLACES)
    def test_an_op_takes_variables_of_both(*places):
        def program(a, b):
            tf.raw_ops.ResourceApplyMomentum(
                var=a.handle, accum=b.handle, lr=0.5, grad=tf.ones((4, 4)), momentum=0.5
            )
            return a.assign_sub(b * 2)

        return placed(program, *places)

    @same_as_stock("", PLACES)
    def test_handles_as_values(*places):
        def program(a, b):
            handles = tf.stack([a.handle, b.handle])
            optional = tf.experimental.Optional.from_value(b.handle)
            chosen = tf.cond(a[0, 0] > 0, lambda: a.handle, lambda: b.handle)
            return [
                read(h) for h in (*tf.unstack(handles), handles[1], optional.get_value(), chosen)
            ]

        return placed(program, *places)

    @same_as_stock("", [places for places in PLACES if places[-1]])
    def test_gradients_through_branches_and_loops(*places):
        def program(a, b):
            def layer(i, h):
                return i + 1, tf.cond(i > 0, lambda: tf.tanh(h @ a), lambda: h @ b)

            def loop():
                return tf.while_loop(lambda i, _: i < 3, layer, (0, tf.ones((2, 4))))[1]

            return tf.gradients(tf.cond(a[0, 0] < 9, loop, lambda: tf.ones((2, 4))), [a, b])

        return placed(program, *places)

    @same_as_stock("", PLACES)
    def test_functions_that_ops_call(*places):
        def program(a, b):
            scale = tf.function(lambda x: x * a[0] + b[0], input_signature=[tf.TensorSpec([4])])
            rows = tf.data.Dataset.from_tensor_slices(data(3, 4)).map(scale)
            return [
                map_defun.map_defun(scale, [tf.ones((2, 4))], [tf.float32], [(4,)]),
                rows.reduce(tf.zeros(4), lambda total, row: total + row * b[1]),
                rows.batch(3).get_single_element(),
            ]

        return placed(program, *places)

    @same_as_stock("", [False, True])
    def test_a_dataset_with_a_variable_is_serialized(on_cpu):
        with scope(on_cpu):
            v = tf.Variable(data(4))
        rows = tf.data.Dataset.from_tensor_slices(data(3, 4)).map(lambda x: x * v)
        rows.save("saved")
        return [list(rows.snapshot("snapshot")), list(tf.data.Dataset.load("saved"))]

    @same_as_stock("XlaDynamicUpdateSlice XlaDynamicSlice MaxPool", [False, True])
    def test_kernels_that_ask_for_their_device(compiled):
        def program(x):
            return [
                keras.ops.slice_update(x, [0, 1, 0, 1], tf.ones((1, 1, 2, 2))),
                xla.dynamic_slice(x, tf.argmax(x[0, 0], 0), [1, 1, 1, 2]),
                tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
            ]

        return (tf.function(program) if compiled else program)(tf.constant(data(1, 2, 2, 4)))

    @same_as_stock("", list(itertools.product([False, True], repeat=2)))
    def test_a_v1_variable_is_read_after_its_update(variable_on_cpu, reader_on_cpu):
        with tf.Graph().as_default(), v1.Session() as session:
            with scope(variable_on_cpu):
                v = v1.Variable(0.0, use_resource=False)
            x = v1.placeholder(tf.float32, [])
            with tf.control_dependencies([v1.assign_add(v, tf.cos(x))]), scope(reader_on_cpu):
                y = v + x
            session.run(v.initializer)
            return [session.run(y, {x: 0.0}) for _ in range(20)]

    @same_as_stock("", [False, True])
    def test_a_session_gives_a_placed_variable_to_an_op_of_the_cpu(resource):
        with tf.Graph().as_default(), v1.Session() as session:
            v = v1.Variable(data(2), use_resource=resource)
            session.run(v.initializer)
            with v1.colocate_with(v):
                text = tf.strings.as_string(v)
            results = [session.run(fetch) for fetch in (text, v.assign_add(v), text)]
            w = v1.Variable(data(2), use_resource=resource)
            session.run(w.initializer)
            with v1.colocate_with(w.op), tf.device("CPU:0"):
                return results, session.run(w * 2)

    @same_as_stock("")
    def test_an_op_that_rewrites_a_dataset():
        def program(rows, x):
            return distribute._AutoShardDataset(rows, 2, 0).cardinality(), tf.exp(x)

        return tf.function(program)(tf.data.Dataset.range(8), data(2, dtype="float64"))

    @same_as_stock("", [False, True])
    def test_a_server_runs_a_function_on_both(isolated):
        with tf.Graph().as_default():
            pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0])
            table = tf.lookup.StaticHashTable(pairs, 0.0)
            function = tf.function(
                lambda key, x: tf.exp(x) * table.lookup(key),
                experimental_attributes={"_noinline": True},
            )
            key, x = v1.placeholder(tf.string, [1]), v1.placeholder(tf.float32, [1])
            y = function(key, x)
            with v1.Session(
                server().target, config=v1.ConfigProto(isolate_session_state=isolated)
            ) as session:
                session.run(v1.tables_initializer())
                return session.run(y, {key: ["b"], x: [1.0]})

    @same_as_stock("")
    def test_replicas_on_every_device():
        strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices())
        with strategy.scope():
            model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
            model.compile("sgd", "mse")
        model.fit(data(12, 4), data(12, 2), verbose=0, shuffle=False)
        return model.weights

    def test_a_graph_on_both_runs_as_one_partition_and_copies_nothing(self):
        for program, *arguments in (feature_space_step,), (strings_between_numbers, data(8)):
            trace = compare(program, *arguments, on_device="")
            self.assertEqual(set(trace.bytes_copied.values()), {0})
            self.assertEmpty(trace.routes("AsString") | trace.routes("IteratorGetNext"))
        self.assertEmpty(trace.routes("_Recv") | trace.routes("_HostRecv") | trace.routes("_Send"))

    def test_an_op_under_a_cpu_scope_stays_the_cpus(self):
        trace = compare(partly_on_cpu, on_device="Cumsum")
        self.assertEmpty(trace.routes("TopKV2"))

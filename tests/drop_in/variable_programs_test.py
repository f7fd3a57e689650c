"""Variables of every type, and whatever else holds state, against stock."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from tests.drop_in.comparison import data, outcome, same_as_stock

NUMBERS = [
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
OTHERS = ["bool", "string", "qint8", "quint8", "qint32", "float8_e4m3fn", "float8_e5m2", "int4"]


def values(dtype, start=1):
    numbers = np.arange(start, start + 6).reshape(3, 2)
    if dtype == "string":
        return tf.strings.as_string(numbers)
    return tf.constant(numbers.astype(tf.as_dtype(dtype).as_numpy_dtype), dtype)


def updates(dtype):
    row = tf.constant(values(dtype, 2).numpy()[0], dtype)
    rows = tf.constant(row.numpy()[None], dtype)
    slices = tf.IndexedSlices(rows, [1])
    return {
        "assign": lambda v: v.assign(values(dtype, 2)),
        "assign_add": lambda v: v.assign_add(values(dtype)),
        "assign_sub": lambda v: v.assign_sub(values(dtype)),
        # Stock cannot read a quantized variable after this.
        **({} if dtype.startswith("q") else {"slice_assign": lambda v: v[2].assign(row)}),
        "gather": lambda v: v.sparse_read([2, 0]),
        "gather_nd": lambda v: v.gather_nd([[2, 0]]),
        "scatter_update": lambda v: v.scatter_update(slices),
        "scatter_add": lambda v: v.scatter_add(slices),
        "scatter_max": lambda v: v.scatter_max(slices),
        "scatter_nd_update": lambda v: v.scatter_nd_update([[0]], rows),
        "bad_index": lambda v: v.sparse_read([7]),
    }


class VariablesTest(absltest.TestCase):
    @same_as_stock("", NUMBERS + OTHERS)
    def test_every_dtype_eagerly(dtype):
        variable = tf.Variable(values(dtype))
        return {name: outcome(update, variable) for name, update in updates(dtype).items()}

    @same_as_stock("", ["bfloat16", "complex64", "int32", "uint16", "bool", "string", "qint8"])
    def test_dtypes_in_functions(dtype):
        variable = tf.Variable(values(dtype))
        return {
            name: outcome(tf.function(update, autograph=False), variable)
            for name, update in updates(dtype).items()
        }

    @same_as_stock("")
    def test_variant_variable():
        pair = tf.raw_ops.TensorListFromTensor(tensor=data(2, 3), element_shape=[3])
        variable = tf.Variable(pair)

        def push():
            variable.assign(tf.raw_ops.TensorListPushBack(input_handle=variable, tensor=data(3)))
            return tf.raw_ops.TensorListStack(
                input_handle=variable, element_shape=[3], element_dtype=tf.float32
            )

        return push(), tf.function(push)()

    @same_as_stock("AssignAddVariableOp?")
    def test_variables_on_both_devices_in_control_flow():
        with tf.device("CPU:0"):
            on_cpu = tf.Variable(1.0)
        count, total, name = tf.Variable(0), tf.Variable(1.0), tf.Variable("a")

        @tf.function
        def run(n):
            for _ in tf.range(n):
                if count % 2 == 0:
                    total.assign_add(on_cpu)
                    name.assign(name + "b")
                else:
                    on_cpu.assign_add(total)
                count.assign_add(1)

        run(tf.constant(5))
        return on_cpu, count, total, name

    @same_as_stock("AssignVariableOp")
    def test_variable_used_under_the_cpu_scope():
        variable = tf.Variable(data(4, 2))

        def step():
            with tf.device("CPU:0"):
                variable.assign_add(tf.ones((4, 2)))
                return tf.nn.embedding_lookup(variable, [3, 1]), variable * 2

        return step(), tf.function(step)(), tf.function(step, jit_compile=True)()

    @same_as_stock("AssignVariableOp")
    def test_reads_are_not_changed_by_later_writes():
        source = tf.constant(data(4, 2))
        variable = tf.Variable(source)
        reads = [source, variable.read_value(), variable.numpy()]
        variable.assign_add(source)
        with tf.device("CPU:0"):
            reads.append(tf.identity(variable))
        variable.scatter_add(tf.IndexedSlices(data(1, 2), [0]))
        reads += [variable.read_value(), variable.numpy()]
        variable[1].assign([0.0, 0.0])
        variable.numpy()[:] = 7
        return reads, variable

    @same_as_stock("AssignVariableOp")
    def test_numpy_source_changed_afterwards():
        source = data(64, 64)
        tensor, variable = tf.constant(source), tf.Variable(source)
        doubled = tensor + tensor
        source[:] = 0
        doubled.numpy()[:] = 0
        return tensor, variable, doubled

    @same_as_stock("StatelessRandomNormalV2 RngReadAndSkip RandomUniform RandomShuffle")
    def test_random_streams():
        generator = tf.random.Generator.from_seed(1)

        def draw():
            return [
                generator.normal([5]),
                generator.binomial([3], 9.0, 0.5),
                generator.uniform([3], 0, 9, tf.int32),
                tf.random.uniform([5]),
                tf.random.normal([5], seed=3),
                tf.random.shuffle(tf.range(9)),
                tf.random.gamma([3], 2.0),
                tf.random.categorical(data(2, 4), 3),
                tf.random.stateless_uniform([3], [1, 2], alg="auto_select"),
                tf.nn.dropout(tf.ones(8), 0.5),
            ]

        function = tf.function(draw)
        first = draw(), draw(), function(), function(), generator.split(2)[1].normal([2])
        tf.random.set_seed(0)
        return first, draw()

    @same_as_stock("AssignAddVariableOp?")
    def test_critical_section():
        section, total = tf.CriticalSection(), tf.Variable(0.0)

        def add():
            return section.execute(lambda: total.assign_add(1.0) + 0)

        return add(), tf.function(add)()

    @same_as_stock("", ["float32", "int32", "string"])
    def test_queues(dtype):
        def use(queue):
            queue.enqueue_many([values(dtype)])
            queue.enqueue([values(dtype)[0]])
            taken = [queue.size(), queue.dequeue(), queue.dequeue_many(2)]
            queue.close()
            return taken, queue.dequeue_up_to(5), queue.is_closed()

        makers = [
            lambda: tf.queue.FIFOQueue(9, [dtype], [[2]]),
            lambda: tf.queue.PaddingFIFOQueue(9, [dtype], [[None]]),
            lambda: tf.queue.RandomShuffleQueue(9, 0, [dtype], [[2]], seed=1),
        ]
        return [(use(make()), tf.function(use, autograph=False)(make())) for make in makers]

    @same_as_stock("")
    def test_tables():
        lookup = tf.lookup
        with open("words", "w") as file:
            file.write("a\nb\nc\n")
        words, numbers = tf.constant(["b", "z"]), tf.constant([1, 5], tf.int64)
        from_file = lookup.TextFileInitializer("words", tf.string, -2, tf.int64, -1)
        mutable = lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
        dense = lookup.experimental.DenseHashTable(tf.int64, tf.float32, -1.0, -1, -2)
        pairs = lookup.KeyValueTensorInitializer(numbers, [0.5, 1.5])
        static = lookup.StaticHashTable(pairs, 0.0, experimental_is_anonymous=True)
        vocabulary, scale = lookup.StaticVocabularyTable(from_file, 2), tf.Variable(2.0)

        def use():
            mutable.insert(numbers, static[numbers] * scale)
            dense.insert(numbers[:1], mutable[numbers[:1]] + scale)
            return vocabulary[words], mutable[numbers], dense[numbers], mutable.size()

        return use(), tf.function(use)()

    @same_as_stock("AssignVariableOp", ["default", "one_device", "mirrored", "central"])
    def test_distribution_strategies(name):
        strategy = {
            "default": tf.distribute.get_strategy,
            "one_device": lambda: tf.distribute.OneDeviceStrategy("CPU:0"),
            "mirrored": tf.distribute.MirroredStrategy,
            "central": tf.distribute.experimental.CentralStorageStrategy,
        }[name]()
        outside = tf.Variable(2.0)
        with strategy.scope():
            total = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)

        @tf.function
        def step(batch):
            each = strategy.run(lambda x: total.assign_add(tf.reduce_sum(x) * outside), (batch,))
            return strategy.reduce("SUM", each, None)

        batches = tf.data.Dataset.from_tensor_slices(data(8)).batch(4)
        results = [step(batch) for batch in strategy.experimental_distribute_dataset(batches)]
        return strategy.num_replicas_in_sync, results

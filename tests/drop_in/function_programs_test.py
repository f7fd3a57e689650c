"""Control flow, gradients, Python callbacks, XLA and tensors of every kind, against stock."""

import glob
import pickle

import numpy as np
import tensorflow as tf
from absl.testing import absltest

from tests.drop_in.comparison import data, outcome, same_as_stock


def both_ways(function, *arguments):
    return function(*arguments), tf.function(function)(*arguments)


def with_gradient(function):
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    return run


class ControlFlowTest(absltest.TestCase):
    @same_as_stock("TensorListPushBack")
    def test_second_derivative_of_nested_loops_and_branches():
        weight = tf.Variable(0.5)

        def walk(x):
            for i in tf.range(3):
                for _ in tf.range(i):
                    x = tf.cond(x[0] > 0, lambda x=x: tf.sin(x) * weight, lambda x=x: x * x)
                x = tf.switch_case(i, [lambda x=x: x + 1, lambda x=x: x * 3])
            return x

        second = with_gradient(lambda x: with_gradient(walk)(x)[1])
        return tf.function(second)(tf.constant(data(3)))

    @same_as_stock("TensorListStack")
    def test_scan_fold_and_map():
        def run(x):
            x = tf.scan(lambda a, b: a * b + 1, x)
            x = tf.map_fn(tf.sin, x) + tf.vectorized_map(tf.cos, x)
            return tf.foldr(tf.multiply, x)

        return both_ways(with_gradient(run), tf.constant(data(4, 3)))

    @same_as_stock("", ["float32", "int32", "uint16", "bool", "string", "complex64", "bfloat16"])
    def test_tensor_array(dtype):
        def run(x):
            array = tf.TensorArray(x.dtype, 0, dynamic_size=True, element_shape=[2])
            for i in tf.range(3):
                array = array.write(2 * i, x[i])
            return array.stack(), array.gather([2, 0]), array.concat(), array.size()

        x = tf.constant([[1, 2], [0, 4], [5, 6]])
        return both_ways(run, tf.as_string(x) if dtype == "string" else tf.cast(x, dtype))

    @same_as_stock("")
    def test_strings_through_loops_and_branches():
        @tf.function
        def run(word, x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x
                while tf.strings.length(word) < 5:
                    word = word + "x" if y > 2 else word + "y"
                    y *= tf.cast(tf.strings.length(word), tf.float32)
            return word, tape.gradient(y, x), tf.fill([2], word)

        words = tf.function(lambda s: tf.map_fn(tf.strings.upper, s))(tf.constant(["a", "b"]))
        return run(tf.constant("a"), tf.constant(1.0)), words

    @same_as_stock("Sin")
    def test_jacobians_and_custom_gradients():
        @tf.custom_gradient
        def clipped(x):
            return tf.sin(x), lambda upstream: tf.clip_by_value(upstream, -0.1, 0.1)

        x = tf.constant(data(3))
        with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(x, x) as forward:
            tape.watch(x)
            y = tf.sin(x) * tf.cumsum(x)
        recomputed = with_gradient(tf.recompute_grad(lambda x: clipped(x) * x))
        return tape.jacobian(y, x), forward.jvp(y), both_ways(recomputed, x)

    @same_as_stock("")
    def test_optionals():
        def run(x):
            full = tf.experimental.Optional.from_value((x, "word"))
            empty = tf.experimental.Optional.empty(full.element_spec)
            chosen = tf.cond(x[0] < 9, lambda: full, lambda: empty)
            return chosen.has_value(), chosen.get_value()

        return both_ways(run, tf.sin(data(2)))

    # With oneDNN, stock's allocator waits ten seconds before each refusal.
    @same_as_stock("", onednn=[False])
    def test_errors_keep_their_types():
        x = tf.sin(data(2, 3))
        unknown = tf.TensorSpec(None)
        failures = [
            lambda x: x @ x,
            lambda x: x + tf.ones(5),
            lambda x: tf.gather(x, [9]),
            lambda x: tf.reshape(x, [5]),
            lambda x: tf.cast(x, tf.int32) // 0,
            lambda x: tf.debugging.check_numerics(x / 0, "bad"),
            lambda x: tf.debugging.assert_positive(x - 2),
            lambda x: tf.linalg.inv(tf.zeros((2, 2)) * x[0, 0]),
            lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 7], x),
            lambda x: tf.math.unsorted_segment_sum(x, [0, 5], 2),
            lambda x: tf.scatter_nd([[5]], x[:1], [2, 3]),
            lambda x: tf.sin(tf.cast(x, tf.int32)),
            lambda x: tf.ones([1 << 46]) * x[0, 0],
        ]
        results = [
            [outcome(f, x), outcome(tf.function(f, [unknown], autograph=False), x)]
            for f in failures
        ]
        assert all(isinstance(result, str) for result in tf.nest.flatten(results)), results
        return results


class PythonCallbacksTest(absltest.TestCase):
    @same_as_stock("Sin")
    def test_py_function_and_its_gradient():
        weight = tf.Variable(2.0)

        def run(x):
            return tf.py_function(lambda x: tf.sin(x) * weight, [x], tf.float32)

        return both_ways(with_gradient(run), tf.constant(data(3)))

    @same_as_stock("")
    def test_py_function_with_other_types():
        def inner(x, count, word, rows):
            return x.numpy() * 2, count + 1, word + "!", rows * 2

        def run(x):
            rows = tf.RaggedTensor.from_row_lengths(x, [1, 2])
            types = [tf.float32, tf.int32, tf.string, tf.type_spec_from_value(rows)]
            tf.py_function(lambda: None, [], [])
            return (
                tf.py_function(inner, [x, tf.size(x), "a", rows], types),
                tf.py_function(lambda n: n + 1, [tf.size(x)], tf.int32) * 2,
                tf.py_function(lambda: np.arange(3.0), [], tf.float64) * 2,
            )

        return both_ways(run, tf.sin(data(3)))

    @same_as_stock("")
    def test_numpy_function():
        def run(x):
            return (
                tf.numpy_function(np.sort, [tf.sin(x)], tf.float32) * 2,
                tf.numpy_function(lambda x: str(x.shape), [x], tf.string, stateful=False),
            )

        def fail(x):
            return tf.numpy_function(lambda x: int("x"), [x], tf.int64)

        return both_ways(run, tf.constant(data(3))), outcome(tf.function(fail), 1.0)

    @same_as_stock("Sin")
    def test_tensors_reach_other_libraries():
        x = tf.sin(data(2, 3))
        capsule = tf.experimental.dlpack.to_dlpack(x)
        return [
            np.from_dlpack(x),
            tf.sin(tf.experimental.dlpack.from_dlpack(capsule)),
            [int(number) for number in x.__dlpack_device__()],
            bytes(memoryview(x)),
            np.asarray(x),
            pickle.loads(pickle.dumps([x, tf.Variable(x)])),
            tf.make_ndarray(tf.make_tensor_proto(x)),
            tf.convert_to_tensor([x[0, 0], x[1, 1]]),
            repr(x),
            float(x[0, 0]),
        ]

    @same_as_stock("Sin")
    def test_summaries():
        step, writer = tf.Variable(0, dtype=tf.int64), tf.summary.create_file_writer("logs")

        def write(x):
            with writer.as_default(step.assign_add(1)):
                tf.summary.scalar("scalar", tf.sin(x)[0, 0, 0, 0])
                tf.summary.histogram("histogram", x)
                tf.summary.image("image", x)
                tf.summary.text("text", "word")

        both_ways(write, tf.constant(data(1, 2, 2, 3)))
        writer.close()
        events = tf.compat.v1.train.summary_iterator(*glob.glob("logs/*"))
        found = sorted((e.step, e.summary.SerializeToString()) for e in events if e.step)
        assert len(found) == 8
        return found


class XlaTest(absltest.TestCase):
    @same_as_stock("")
    def test_variables_of_both_devices():
        count, total = tf.Variable(1), tf.Variable(1.0)

        @tf.function(jit_compile=True)
        def step(x):
            return count.assign_add(1), total.assign_add(tf.reduce_sum(x))

        def nested(x):
            return step(x)[1] * 2

        return both_ways(nested, tf.sin(data(3))), count, total

    @same_as_stock("")
    def test_gradients_branches_and_shape_arguments():
        weight, generator = tf.Variable(data(3)), tf.random.Generator.from_seed(1)

        @tf.function(jit_compile=True)
        def walk(x, shape):
            x = tf.sin(x) * weight if x[0] < 9 else x
            return tf.reshape(x + generator.normal([3]), shape)

        run = with_gradient(lambda x: walk(x, tf.shape(x) * 1))
        return both_ways(run, tf.sin(data(3)))

    @same_as_stock("")
    def test_what_xla_refuses():
        refused = tf.function(lambda x: tf.strings.as_string(x), jit_compile=True)
        return outcome(refused, tf.sin(1.0))

    @same_as_stock("", ["hlo", "optimized_hlo", "stablehlo"])
    def test_compiler_ir(stage):
        weight, count = tf.Variable(2.0), tf.Variable(1)

        @tf.function(jit_compile=True)
        def f(x, shape):
            return tf.reshape(tf.sin(x) * weight, shape), count + 1

        of_tensors = f.experimental_get_compiler_ir(tf.sin(data(4)), tf.constant([1, 1]) * 2)
        of_specs = tf.function(lambda x: tf.sin(x), jit_compile=True).experimental_get_compiler_ir(
            tf.TensorSpec([4])
        )
        texts = [of_tensors(stage), of_specs(stage), of_tensors(stage, platform_name="CPU")]
        assert all("sine" in text for text in texts)
        return [len(text.splitlines()) for text in texts]


class CompositeTensorsTest(absltest.TestCase):
    @same_as_stock("RaggedGather")
    def test_ragged():
        def run(values):
            rows = tf.RaggedTensor.from_row_lengths(values, [2, 0, 3])
            mapped = tf.map_fn(lambda row: row * 2, tf.gather(rows, [2, 0]))
            return tf.concat([mapped, rows], 0).to_tensor() + tf.reduce_sum(rows)

        return both_ways(with_gradient(run), tf.constant(data(5)))

    @same_as_stock("SparseTensorDenseMatMul")
    def test_sparse():
        table = tf.Variable(data(9, 2))

        def run(x):
            sparse = tf.sparse.from_dense(tf.maximum(x, 0))
            ids = tf.sparse.from_dense(tf.constant([[1, 0], [4, 8]], tf.int64))
            serialized = tf.io.serialize_many_sparse(sparse)
            return [
                tf.sparse.sparse_dense_matmul(sparse, x),
                tf.sparse.add(sparse, tf.sparse.transpose(sparse)),
                tf.io.deserialize_many_sparse(serialized, tf.float32),
                tf.nn.embedding_lookup_sparse(table, ids, None),
                tf.sparse.cross_hashed([ids, ids], 7),
                tf.sparse.cross([ids, ids]),
                tf.sets.union([["a"]], [["b"]]),
            ]

        return both_ways(run, tf.constant(data(4, 4)))

    @same_as_stock("")
    def test_csr_matrices():
        from tensorflow.python.ops.linalg.sparse import sparse

        def run(x):
            matrix = sparse.CSRSparseMatrix(tf.maximum(x, 0))
            return sparse.matmul(matrix, x), matrix.to_dense()

        return both_ways(run, tf.constant(data(4, 4)))

    @same_as_stock("")
    def test_strings():
        def run(words):
            parts = tf.strings.split(words)
            square = tf.transpose(tf.tile(tf.stack([words, words]), [1, 2]))
            image = tf.cast(tf.abs(data(4, 4, 3)) * 50, tf.uint8)
            return [
                parts.to_tensor(),
                tf.where(square == "c", "d", tf.reverse(square, [0])),
                tf.unique(parts.values),
                tf.identity_n([words, tf.sin(1.0)]),
                (tf.shape(words), tf.size(words), tf.zeros_like(words), tf.stop_gradient(words)),
                tf.strings.to_hash_bucket_fast(tf.as_string(tf.range(3) * 2), 9),
                tf.strings.unicode_decode(words, "UTF-8"),
                tf.io.parse_tensor(tf.io.serialize_tensor(tf.sin(2.0)), tf.float32),
                tf.io.decode_png(tf.io.encode_png(image)),
            ]

        return both_ways(run, tf.constant(["a b", "c"]))

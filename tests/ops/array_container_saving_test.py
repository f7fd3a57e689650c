"""ArrayContainer in checkpoints and SavedModels."""

import gc
import tempfile
from pathlib import Path

import tensorflow as tf
from absl.testing import parameterized

from tensorflow_tenon import ArrayContainer, _ops

# Written by release 0.1.0 from NUMBERS and WORDS. Every later release must read it as it is.
VERSION_1 = str(Path(__file__).with_name("fixtures") / "array_container_v1")
NUMBERS = [1.5, [], [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]
WORDS = [[b"mortise", b""], b"a string too long to be stored inside its own header"]


def filled(dtype, values):
    array = ArrayContainer(dtype)
    for value in values:
        array.append(value)
    return array


def contents(array, run=lambda tensor: tensor.numpy()):
    values = [run(array.get(i)) for i in range(run(array.size()))]
    return [value if isinstance(value, bytes) else value.tolist() for value in values]


class Log(tf.Module):
    def __init__(self):
        self.array = filled(tf.float32, NUMBERS)

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
    def record(self, value):
        self.array.append(value)
        return self.array.size()


class SavingTest(parameterized.TestCase):
    def setUp(self):
        self.folder = self.enter_context(tempfile.TemporaryDirectory())

    @parameterized.parameters(
        (tf.float32, NUMBERS, False),
        (tf.string, WORDS, False),
        (tf.int32, [], False),
        (tf.int32, [1, [2]], True),
    )
    def test_checkpoint_replaces_the_contents(self, dtype, values, in_background):
        options = tf.train.CheckpointOptions(enable_async=in_background)
        checkpoint = tf.train.Checkpoint(array=filled(dtype, values))
        path = checkpoint.save(f"{self.folder}/c", options)
        checkpoint.sync()
        with tf.device("CPU"):
            restored = filled(dtype, [tf.zeros([2], dtype)])
        tf.train.Checkpoint(array=restored).restore(path).assert_consumed()
        self.assertEqual(contents(restored), values)

    def test_reads_version_1(self):
        checkpoint = tf.train.Checkpoint(numbers=ArrayContainer(tf.float32))
        status = checkpoint.read(VERSION_1)
        checkpoint.words = ArrayContainer(tf.string)  # Restored as it is attached.
        status.assert_consumed()
        self.assertEqual(contents(checkpoint.numbers), NUMBERS)
        self.assertEqual(contents(checkpoint.words), WORDS)

    def test_checkpoint_in_a_session(self):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            numbers = ArrayContainer(tf.float32)
            checkpoint = tf.train.Checkpoint(numbers=numbers)
            checkpoint.read(VERSION_1).expect_partial().run_restore_ops()
            self.assertEqual(contents(numbers, session.run), NUMBERS)

    def test_another_dtype_is_refused(self):
        array = filled(tf.int32, [7])
        with self.assertRaisesRegex((tf.errors.InvalidArgumentError, ValueError), "int32.*float"):
            tf.train.Checkpoint(numbers=array).read(VERSION_1).expect_partial()
        self.assertEqual(contents(array), [7])

    @parameterized.parameters(
        (2, [0], "version 2, .* version 1"),
        (1, [-1], "impossible shape"),
        (1, [2, 1], "impossible shape"),
        (1, [1, -1], "impossible shape"),
        (1, [2, 2**62, 2**62], "impossible shape"),
        (1, [300] + [1] * 300, "impossible shape"),
        (1, [0, 1, 2**50], "too few values"),
        (1, [1, 0], "too many values"),
        (1, [[0]], "shapes must have rank 1"),
    )
    def test_a_newer_or_damaged_form_is_refused(self, version, shapes, message):
        array = filled(tf.float32, NUMBERS)
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, message):
            _ops.library().tenon_array_container_import(
                array.resource_handle, version, shapes, [1.0]
            )
        self.assertEqual(contents(array), NUMBERS)

    def test_saved_model_keeps_who_shares_with_whom(self):
        model = tf.Module()
        model.arrays = [ArrayContainer(tf.int32, shared_name=name) for name in ("", "", "x", "x")]
        for value, array in enumerate(model.arrays):
            array.append(value)
        tf.saved_model.save(model, self.folder)
        loaded = tf.saved_model.load(self.folder)
        loaded.arrays[2].append(4)
        self.assertEqual(list(map(contents, loaded.arrays)), [[0], [1], [2, 3, 4], [2, 3, 4]])
        self.assertEqual(contents(model.arrays[2]), [2, 3])

    def test_saving_a_model_leaves_its_container_as_it_was(self):
        before = tf.config.experimental.get_memory_info("TENON:0")["current"]
        checkpoint = tf.train.Checkpoint(numbers=ArrayContainer(tf.float32))
        tf.saved_model.save(checkpoint, self.folder)
        checkpoint.read(VERSION_1).expect_partial()
        self.assertEqual(contents(checkpoint.numbers), NUMBERS)
        checkpoint.numbers.append(tf.ones(1 << 20))
        del checkpoint
        gc.collect()
        self.assertLess(
            tf.config.experimental.get_memory_info("TENON:0")["current"] - before, 1 << 20
        )

    def test_saved_model(self):
        log = Log()
        tf.saved_model.save(log, self.folder, signatures=log.record)

        loaded = tf.saved_model.load(self.folder)
        self.assertEqual(loaded.record(9.0), 4)
        loaded.array.set(0, [8.0])
        self.assertEqual(contents(loaded.array), [[8.0], *NUMBERS[1:], 9.0])
        self.assertEqual(contents(log.array), NUMBERS)

        tf.saved_model.save(loaded, f"{self.folder}/again")
        self.assertEqual(tf.saved_model.load(f"{self.folder}/again").record(0.0), 5)

        # As a server loads it.
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            graph = tf.compat.v1.saved_model.load(session, ["serve"], self.folder)
            signature = graph.signature_def["serving_default"]
            size, feed = signature.outputs["output_0"].name, {signature.inputs["value"].name: 1.0}
            self.assertEqual([session.run(size, feed), session.run(size, feed)], [4, 5])

        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            size = tf.saved_model.load(self.folder).record(1.0)
            session.run(tf.compat.v1.tables_initializer())
            self.assertEqual([session.run(size), session.run(size)], [4, 5])

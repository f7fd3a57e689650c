"""Keras on two workers gives what it gives in one process."""

import functools
import os
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from absl.testing import parameterized

import tensorflow_tenon
from tensorflow_tenon._keras_workers import dropout
from tests.distribute import keras_programs
from tools.benchmarks import cluster

PATIENCE = 180  # Seconds after which a worker counts as hung.


@functools.cache
def _strategy():
    options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=PATIENCE)
    return tensorflow_tenon.MultiWorkerStrategy(communication_options=options)


def _run(program, *arguments, is_worker=True):
    strategy = _strategy() if is_worker else tf.distribute.get_strategy()
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The workers read different")
        return program(strategy, *arguments)


class _Interruption(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise InterruptedError


def _with_backups(strategy, root, is_interrupted):
    """Each worker has a folder of its own, as on machines that share no disk."""
    resolver = strategy.cluster_resolver
    folder = Path(root, str(resolver.task_id if resolver else "alone"))
    model = keras_programs.classifier(strategy, optimizer=lambda: keras.optimizers.Adam(0.05))
    callbacks = [
        keras.callbacks.BackupAndRestore(folder / "backup", double_checkpoint=True),
        keras.callbacks.ModelCheckpoint(folder / "{epoch}.keras"),
        *([_Interruption()] if is_interrupted else []),
    ]
    try:
        data = keras_programs.samples(16)[:2]
        return keras_programs.fit(model, *data, batch_size=8, epochs=3, callbacks=callbacks)
    except InterruptedError:
        return None


def _different_batches(strategy):
    data = keras_programs.samples(8, seed=strategy.cluster_resolver.task_id)
    keras_programs.classifier(strategy).evaluate(*data[:2], verbose=0)


def _compiled_outside(strategy):
    model = keras_programs.classifier(strategy)
    model.compile("sgd", "mse")
    model.fit(*keras_programs.samples(8)[:2], verbose=0)


def _uneven_parts(strategy):
    data = tf.data.Dataset.from_tensors((tf.ones((8, 5)), tf.ones((1, 1))))
    keras_programs.classifier(strategy).evaluate(data, verbose=0)


class _Workers(parameterized.TestCase):
    """Two workers that last through a class's tests."""

    DEVICES = 1

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.workers = []
        for variables in cluster.variables(2):
            pool = cluster.process(variables | {"TENON_DEVICES": str(cls.DEVICES)})
            cls.addClassCleanup(pool.shutdown)
            cls.workers.append(pool)

    def start(self, program, *arguments):
        return [worker.submit(_run, program, *arguments) for worker in self.workers]

    def assert_results(self, futures, expected):
        first, second = (future.result() for future in futures)
        np.testing.assert_equal(first, second)
        keras.tree.assert_same_structure(first, expected)
        pairs = zip(keras.tree.flatten_with_path(first), keras.tree.flatten(expected), strict=True)
        for (path, found), value in pairs:
            np.testing.assert_allclose(
                found, value, rtol=1e-4, atol=1e-6, equal_nan=False, err_msg=str(path)
            )

    def assert_as_one_process(self, name):
        program = getattr(keras_programs, name)
        self.assert_results(self.start(program), _run(program, is_worker=False))


class OneDeviceEachTest(_Workers):
    @parameterized.parameters("arrays", "dataset", "own_step", "overflow")
    def test_gives_the_results_of_one_process(self, name):
        self.assert_as_one_process(name)

    @parameterized.parameters("float16", "bfloat16", "float32", "float64")
    def test_dropout_draws_from_the_middle_of_a_stream(self, dtype):
        seed = tf.constant([3, 4])
        whole = tf.random.stateless_uniform([2000], seed, dtype=dtype)
        found = dropout._uniform(seed, tf.constant(1023, tf.int64), [20, 3], tf.as_dtype(dtype))
        self.assertEqual(found.numpy().tobytes(), whole[1023:1083].numpy().tobytes())

    def test_only_the_chief_keeps_files_and_all_resume_from_them(self):
        root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.assertEqual([f.result() for f in self.start(_with_backups, root, True)], [None, None])
        self.assertEqual(os.listdir(root), ["0"])
        # Keras falls back on the backup before, of epoch 1, if the last one is damaged.
        (root / "0/backup/latest.weights.h5").write_bytes(b"cut short")

        resumed = self.start(_with_backups, root, False)
        expected = _run(_with_backups, root, False, is_worker=False)
        expected["history"]["loss"] = expected["history"]["loss"][1:]
        expected["steps"] = expected["steps"][2:]
        self.assert_results(resumed, expected)
        self.assertCountEqual(os.listdir(root), ["0", "alone"])
        self.assertCountEqual(os.listdir(root / "0"), ["1.keras", "2.keras", "3.keras"])
        saved = keras.saving.load_model(root / "0/3.keras").get_weights()
        np.testing.assert_equal(saved, resumed[1].result()["weights"])

    @parameterized.parameters(
        (_different_batches, "The workers read different batches"),
        (_compiled_outside, r"was made outside `strategy.scope\(\)`"),
        (_uneven_parts, "all parts of a batch need the same first dimension"),
    )
    def test_a_mistake_is_named(self, program, message):
        for future in self.start(program):
            self.assertRegex(str(future.exception()), message)


class TwoDevicesEachTest(_Workers):
    DEVICES = 2

    @parameterized.parameters(
        "sequences",
        "own_loop",
        "accumulation",
        "overflow",
        "own_shards",
        "sharding_off",
        "sparse_and_eager",
        "moving_mean",
    )
    def test_gives_the_results_of_one_process(self, name):
        self.assert_as_one_process(name)

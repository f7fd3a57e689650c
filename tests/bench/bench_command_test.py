"""`tenon bench`: what it reports and what it refuses. No time is asserted."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from absl.testing import absltest

from tensorflow_tenon._bench import compare, report, subjects


def _bench(*arguments):
    command = [Path(sys.executable).with_name("tenon"), "bench", "--rounds=2", "--seconds=0"]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


class BenchTest(absltest.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def test_a_workload_on_every_side(self):
        result = _bench("train-mlp", "--json")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        (mlp,) = json.loads(result.stdout)
        self.assertCountEqual(mlp["sides"], ["tenon", "onednn_off", "onednn_on"])
        stock = [mlp["sides"][side]["ms"] for side in compare.STOCK]
        self.assertEqual(mlp["sides"][mlp["stock"]]["ms"], min(stock))
        operations = mlp["share_of_peak"] * mlp["peak_flops"] * mlp["sides"]["tenon"]["ms"] / 1e3
        self.assertAlmostEqual(operations, 3 * 2 * 32 * (32 * 64 + 64 * 64 + 64 * 10), delta=1)
        self.assertRegex(
            report.table([mlp]), r"train-mlp +[\d.]+ +[\d.]+ +[\d.]+ \([\d.]+-[\d.]+\)"
        )

    def test_a_users_keras_file_and_saved_model(self):
        inputs = {
            "a": keras.Input([4], name="a"),
            "ids": keras.Input([3], dtype="int32", name="ids"),
        }
        embedded = keras.layers.Flatten()(keras.layers.Embedding(2, 2)(inputs["ids"]))
        model = keras.Model(inputs, keras.layers.Dense(6)(inputs["a"]) + embedded)
        model.save(self.folder / "model.keras")
        model.export(self.folder / "saved", verbose=False)
        outputs = []
        for name in "model.keras", "saved":
            for engine in "tensorflow", "xla":
                subject = subjects.load(str(self.folder / name), 5, engine)
                self.assertLen(subject.run(lambda times: len(times) == 2), 2)
                outputs.append(subject.outputs)
        self.assertEqual(outputs[0][0].shape, (5, 6))
        self.assertTrue(all(compare.agree(other, outputs[0]) for other in outputs))

    def test_disagreement_is_noticed(self):
        right = np.float32([1, 100, np.nan])
        self.assertTrue(compare.agree([right + 1e-3], [right]))
        for wrong in right + 1, right[:2], np.float32([1, 100, 0]):
            self.assertFalse(compare.agree([wrong], [right]))

    def test_a_side_over_its_limit_is_stopped(self):
        result = _bench("train-mlp", "--limit=0")
        self.assertEqual(result.returncode, 1)
        self.assertIn("train-mlp, onednn_on: over the limit of 0 s", result.stdout)

    def test_an_unknown_name_is_wrong_usage(self):
        result = _bench("resnet")
        self.assertEqual(result.returncode, 2)
        self.assertIn("'resnet' is not a .keras file", result.stderr)

    def test_an_input_of_unknown_size_is_named(self):
        keras.Sequential([keras.Input([None, 2], name="text"), keras.layers.Dense(2)]).save(
            self.folder / "m.keras"
        )
        with self.assertRaisesRegex(ValueError, r"input 'text' has shape \(None, None, 2\)"):
            subjects.load(str(self.folder / "m.keras"), 1, "tensorflow")

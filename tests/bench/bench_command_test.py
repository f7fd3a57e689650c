"""`tenon bench`: what it reports and what it refuses. No time is asserted."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
from absl.testing import absltest

from tensorflow_tenon._bench import compare, programs, report, sides, subjects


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
        stock = [mlp["sides"][side]["ms"] for side in sides.STOCK]
        self.assertEqual(mlp["sides"][mlp["stock"]]["ms"], min(stock))
        operations = mlp["share_of_peak"] * mlp["peak_flops"] * mlp["sides"]["tenon"]["ms"] / 1e3
        self.assertAlmostEqual(operations, 3 * 2 * 32 * (32 * 64 + 64 * 64 + 64 * 10), delta=1)
        self.assertRegex(
            report.table([mlp]), r"train-mlp +[\d.]+ +[\d.]+ +[\d.]+ \([\d.]+-[\d.]+\)"
        )

    def test_a_program_runs_as_written_whatever_the_rivals(self):
        result = _bench("serve-tabular", "--json", "--xla")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        (served,) = json.loads(result.stdout)
        self.assertCountEqual(served["sides"], ["tenon", "onednn_off", "onednn_on"])
        self.assertRegex(report.table([served]), r"serve-tabular +[\d.]+ +[\d.]+ .*\) +- ")

    def test_a_program_cannot_be_scaled(self):
        result = _bench("everyday", "--batch_factor=2")
        self.assertEqual(result.returncode, 2)
        self.assertIn("cannot scale 'generate-text'", result.stderr)

    def test_every_program_has_its_function(self):
        self.assertLen(programs.PROGRAMS, 16)
        for name, program in programs.PROGRAMS.items():
            module = importlib.import_module(f"{programs.__name__}.{program.module}")
            self.assertIn(name.replace("-", "_"), vars(module))

    def test_a_program_starts_afresh_whatever_ran_before(self):
        first = programs.build("serve-tabular")()
        self.addCleanup(keras.config.set_dtype_policy, "float32")
        keras.config.set_dtype_policy("mixed_bfloat16")
        self.assertEqual(programs.build("serve-tabular")(), first)

    def test_only_narrow_types_get_a_wider_tolerance(self):
        def accepts(name, figure):
            return compare.agree([np.array(figure)], [np.array(1.0)], compare.tolerance_for(name))

        names = [*programs.PROGRAMS, "train-mlp"]
        lenient = [name for name in names if accepts(name, 1.004)]
        self.assertCountEqual(lenient, ["generate-int8", "embed-int8", "train-bfloat16"])
        self.assertEmpty([name for name in names if accepts(name, 1.01)])

    def test_a_users_model_of_narrow_types_gets_a_wider_tolerance(self):
        self.addCleanup(keras.config.set_dtype_policy, "float32")
        for policy, mode, tolerance in (
            ("float32", None, 1e-3),
            ("float32", "int8", 4 / 127),
            ("mixed_bfloat16", None, 2**-5),
        ):
            keras.config.set_dtype_policy(policy)
            model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(4)])
            if mode:
                model.quantize(mode)
            paths = [str(self.folder / f"{policy}{mode}{end}") for end in (".keras", "")]
            model.save(paths[0])
            model.export(paths[1], verbose=False)
            for path in paths:
                types = subjects.load(path, 1, "tensorflow").types
                self.assertEqual(compare.tolerance_for(path, types), tolerance, path)

    def test_an_inherited_onednn_setting_reaches_no_side(self):
        seen = {}
        for name, side in sides.SIDES.items():
            with mock.patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="inherited"):
                side.set_environment()
                seen[name] = os.environ.get("TF_ENABLE_ONEDNN_OPTS")
        self.assertEqual(seen, dict.fromkeys(seen) | {"onednn_off": "0", "onednn_on": "1"})

    def test_each_suite_has_its_own_mean(self):
        def result(name, ratio):
            speedup = dict.fromkeys(["median", "least", "most"], ratio)
            side = dict(ms=1, first_ms=1, peak_bytes=1, agrees=True, tenon_speedup=speedup)
            sides = {"tenon": side, "onednn_on": side}
            return dict(name=name, stock="onednn_on", sides=sides, peak_flops=1, share_of_peak=None)

        ratios = {"train-mlp": 2, "train-lstm": 8, "embed-int8": 0.5, "train-eagerly": 2}
        self.assertEndsWith(
            report.table([result(*item) for item in ratios.items()]),
            "stock: 2.00\n  standard (2 of 10): 4.00\n  everyday (2 of 16): 1.00",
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
        result = _bench("train-mlp", "train-lstm", "--limit=0")
        self.assertEqual(result.returncode, 1)
        self.assertEqual(result.stderr, "[1/2] train-mlp: failed\n[2/2] train-lstm: failed\n")
        self.assertIn("train-mlp, onednn_on: over the limit of 0 s", result.stdout)

    def test_a_reader_that_has_left_ends_the_command_quietly(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for unbuffered in "", "1":
            for arguments, errors in (
                (["--help"], subprocess.PIPE),
                (["bench", "--help"], subprocess.PIPE),
                (["bench", "train-mlp", "--limit=0"], subprocess.PIPE),
                (["bench", "resnet"], writer),  # As in `2>&1 | head`.
            ):
                result = subprocess.run(
                    [Path(sys.executable).with_name("tenon"), *arguments],
                    stdout=writer,
                    stderr=errors,
                    env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
                )
                self.assertEqual((result.returncode, result.stderr or b""), (141, b""), arguments)

    def test_an_unknown_name_is_wrong_usage(self):
        result = _bench("resnet")
        self.assertEqual(result.returncode, 2)
        self.assertIn("'resnet' is not a .keras file", result.stderr)

    def test_flags_that_do_not_apply_are_wrong_usage(self):
        model, script = self.folder / "m.keras", self.folder / "train.py"
        model.touch(), script.touch()
        for arguments, cause in (
            (["train-mlp", "--shape=1,2"], "--shape is for your own model"),
            ([model, "--shape=1,-1"], "is not [NAME=]SIZES"),
            ([model, "--shape=1,2", "--batch_factor=2"], "--batch_factor does not go with"),
            ([model, "--inputs=absent.npz"], "there is no file absent.npz"),
            ([model, script], "a script comes first"),
            ([script], "--seconds is not for a script"),
            (["absent.h5"], "there is no file absent.h5"),
        ):
            result = _bench(*arguments)
            self.assertEqual(result.returncode, 2, arguments)
            self.assertIn(cause, result.stderr)

    def test_a_file_that_cannot_be_loaded_gets_one_line(self):
        (self.folder / "m.keras").write_text("version 1")
        result = _bench(self.folder / "m.keras")
        self.assertEqual((result.returncode, result.stderr), (1, ""))
        self.assertEqual(
            result.stdout,
            f"{self.folder}/m.keras: cannot be loaded: "
            "its 9 bytes are neither a Keras archive nor HDF5\n",
        )

"""Models in each format. Their probe runs in this process, so TensorFlow is imported once."""

import shutil
import zipfile
from unittest import mock

import h5py
import keras
import tensorflow as tf
from absl.testing import parameterized

from tensorflow_tenon._doctor import children, files
from tensorflow_tenon._doctor.probes import channel, models
from tensorflow_tenon._doctor.report import Finding
from tests.doctor import doctor_runs

GRAPH = tf.compat.v1.GraphDef(node=[{"name": "x", "op": "Const"}, {"name": "y", "op": "NobodysOp"}])


class Doubler(keras.layers.Layer):
    def call(self, x):
        return 2 * x


def _run_here(probe, *arguments, seconds):
    outcome = children.Outcome(probe)

    def receive(record):
        if "fact" in record:
            outcome.facts[record["fact"]] = record["value"]
        elif "code" in record:
            outcome.findings.append(Finding(**record))

    with mock.patch.object(channel, "_send", receive):
        models.main(*map(str, arguments))
    return outcome


def examine(*paths, static=False):
    with mock.patch.object(children, "run", _run_here):
        return files.examine([str(path) for path in paths], static, 60)[0].as_json()


class GraphTest(doctor_runs.DoctorTest):
    @parameterized.parameters(
        ("frozen.pb", GRAPH.SerializeToString()),
        ("FROZEN.PB", GRAPH.SerializeToString()),
        ("saved_model.pb", GRAPH.SerializeToString()),
        ("frozen.pbtxt", str(GRAPH).replace("\n", "\r\n").encode("utf-8-sig")),
        ("saved_model (1).pbtxt", f"meta_graphs {{ graph_def {{ {GRAPH} }} }}".encode()),
    )
    def test_frozen_or_renamed(self, name, data):
        (self.folder / name).write_bytes(data)
        self.assert_finds(examine(self.folder / name), ("unknown-op", "NobodysOp\nnode y in the"))

    def test_versions_that_tensorflow_saved(self):
        module = tf.Module()
        module.double = tf.function(lambda x: 2 * x, input_signature=[tf.TensorSpec([])])
        first, second = self.folder / "models/name/1", self.folder / "models/name/2"
        tf.saved_model.save(module, str(first))
        for folder, label in [(first.parent, "1"), (self.folder / "models", "name/1")]:
            report = examine(folder)
            self.assert_finds(report)
            self.assertEqual(report["facts"][f"{label}: saved by"], f"TensorFlow {tf.__version__}")
        self.assert_finds(examine(first / "fingerprint.pb"), ("unreadable", "is neither a frozen"))
        shutil.copytree(first, second)
        (second / "saved_model.pb").write_bytes((first / "saved_model.pb").read_bytes()[:100])
        self.assert_finds(examine(first.parent), ("unreadable", "^2: is a damaged"))

    def test_library_is_loaded_only_if_named_and_allowed(self):
        mark = self.folder / "ran"
        source = f'#include <stdio.h>\nFILE* file = fopen("{mark}", "w");'
        library = self.compile("model/assets/a.so", source)
        (self.folder / "model/saved_model.pb").write_bytes(GRAPH.SerializeToString())
        for paths, static, severity in [([], False, "fault"), ([library], True, "warning")]:
            report = examine(self.folder / "model", *paths, static=static)
            self.assertEqual([finding["severity"] for finding in report["findings"]], [severity])
        self.assertNotIn("libraries", examine(self.folder)["facts"])
        self.assertFalse(mark.exists())


class KerasTest(doctor_runs.DoctorTest):
    def save(self, suffix, layer):
        path = self.folder / f"model{suffix}"
        keras.Sequential([keras.Input([2]), layer]).save(path)
        return path

    @parameterized.parameters(".keras", ".h5")
    def test_sound_model_under_any_name(self, suffix):
        path = self.save(suffix, keras.layers.Dense(1))
        for name in (path.name, f"MODEL{suffix.upper()}", "download", "model.pb"):
            path = path.rename(self.folder / name)
            report = examine(path)
            self.assert_finds(report)
            self.assertStartsWith(report["facts"]["loaded by"], f"Keras {keras.version()}")
        self.assertNotIn("loaded by", examine(path, static=True)["facts"])

    def test_unzipped_model(self):
        with zipfile.ZipFile(self.save(".keras", keras.layers.Dense(1))) as archive:
            archive.extractall(self.folder / "unzipped")
        self.assertIn("loaded by", examine(self.folder / "unzipped")["facts"])

    @parameterized.parameters(".keras", ".h5")
    def test_layer_that_is_not_registered(self, suffix):
        report = examine(self.save(suffix, Doubler()))
        self.assert_finds(report, ("unknown-object", "does not know Doubler\n"))

    @parameterized.parameters(".keras", ".h5")
    def test_lambda_is_not_loaded(self, suffix):
        report = examine(self.save(suffix, keras.layers.Lambda(lambda x: x + 1)))
        self.assert_finds(report, ("python-code",))
        self.assertIsNone(report["verdict"])

    @parameterized.parameters(".keras", ".h5")
    def test_truncated(self, suffix):
        path = self.save(suffix, keras.layers.Dense(1))
        path.write_bytes(path.read_bytes()[:500])
        self.assert_finds(examine(path), ("unreadable", "damaged or truncated Keras model"))

    def test_other_contents_under_a_models_name(self):
        (self.folder / "model.h5").write_text("<html>")
        report = examine(self.folder / "model.h5")
        self.assert_finds(report, ("unreadable", "neither a Keras archive nor HDF5"))

    def test_argument_that_only_keras_2_has(self):
        path = self.save(".h5", keras.layers.Dense(1))
        with h5py.File(path, "r+") as file:
            config = file.attrs["model_config"].replace('"units"', '"groups": 1, "units"')
            file.attrs.update(keras_version="2.4.0", model_config=config)
        report = examine(path)
        self.assert_finds(report, ("keras-load", "Unrecognized keyword .*groups"))
        self.assertIn("TF_USE_LEGACY_KERAS=1", report["verdict"]["fix"])

    def test_weights_alone(self):
        path = self.folder / "model.weights.h5"
        keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]).save_weights(path)
        self.assert_finds(examine(path), ("unreadable", "weights alone"))

"""The models that users bring to `tenon bench`, and their inputs."""

import importlib.util
import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path
from unittest import mock

import h5py
import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest

from tensorflow_tenon import _model_files
from tensorflow_tenon._bench import files, model_inputs, subjects
from tensorflow_tenon._bench.model_inputs import Spec
from tensorflow_tenon._doctor import models

LAYERS = """
    import keras

    class Triple(keras.layers.Layer):
        def call(self, x):
            return 3 * x

    class Net(keras.Model):
        def call(self, x):
            return Triple()(x)
"""
TOKENS = [Spec("ids", (None, None), "int32"), Spec("mask", (None, None), "float32")]


class _Case(absltest.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def batch(self, *arrays, **named):
        np.savez(self.folder / "batch.npz", *arrays, **named)
        return str(self.folder / "batch.npz")


class ModelFilesTest(_Case):
    def outputs(self, name, **options):
        subject = subjects.load(str(self.folder / name), 1, "tensorflow", files.Options(**options))
        subject.run(lambda times: True)
        return subject.outputs

    def assert_refused(self, name, cause, **options):
        with self.assertRaisesRegex(files.ModelError, cause):
            self.outputs(name, **options)

    def test_keras_files_of_any_name(self):
        model = keras.Sequential([keras.Input((None, 2)), keras.layers.Dense(3)])
        x = np.random.default_rng(0).random((2, 5, 2))
        for saved, name in ("m.h5", "m.h5"), ("m.h5", "old.keras"), ("m.keras", "Modèle 1.KERAS"):
            model.save(self.folder / saved)
            (self.folder / saved).rename(self.folder / name)
            (y,) = self.outputs(name, inputs=self.batch(x))
            np.testing.assert_allclose(y, model(x), atol=1e-6)
        self.assertEqual(self.outputs("old.keras")[0].shape, (1, 128, 3))

    def test_bench_and_the_doctor_take_the_same_paths_for_models(self):
        config, both = ["config.json"], ["config.json", "metadata.json"]
        for name, members in {"config": config, "both": both, "saved": ["saved_model.pb"]}.items():
            (self.folder / name).mkdir()
            with zipfile.ZipFile(self.folder / f"{name}.zip", "w") as archive:
                for member in members:
                    archive.writestr(member, "{}")
                    (self.folder / name / member).write_text("{}")
        (self.folder / "config/model.weights.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
        for name in "half", "half.H5", "a.PB", "a.pbtxt":
            (self.folder / name).write_bytes(b"\x89HDF....")
        for name, expected in {
            "both": "keras",
            "both.zip": "keras",
            "config": None,
            "config.zip": None,
            "config/model.weights.h5": "h5",
            "saved": "saved model",
            "saved/saved_model.pb": "saved model",
            "half": None,
            "half.H5": "damaged",
            "a.PB": "graph",
            "a.pbtxt": "text graph",
            "absent.keras": None,
        }.items():
            self.assertEqual(_model_files.format_of(self.folder / name), expected, name)
            self.assertEqual(models.is_model(self.folder / name), bool(expected), name)
        self.assert_refused("half.H5", "neither a Keras archive nor HDF5")

    def test_strings(self):
        words = keras.layers.TextVectorization(vocabulary=["très", "bon"])
        model = keras.Sequential([keras.Input((1,), dtype="string"), words])
        model.save(self.folder / "text.keras")
        (ids,) = self.outputs("text.keras", inputs=self.batch(text=[["bon très bon"]]))
        self.assertEqual(ids.tolist(), [[3, 2, 3]])
        self.assertEqual(self.outputs("text.keras")[0].shape, (1, 16))

    def test_custom_layers_and_a_subclassed_model(self):
        source = self.folder / "my_layers.py"
        source.write_text(textwrap.dedent(LAYERS))
        self.enter_context(mock.patch.object(sys, "path", list(sys.path)))
        self.addCleanup(sys.modules.pop, "my_layers")
        defined = {"__name__": "__main__"}
        exec(source.read_text(), defined)
        keras.Sequential([keras.Input((2,)), defined["Triple"]()]).save(self.folder / "layer.h5")
        net = defined["Net"]()
        net(np.ones((7, 2)))
        net.save(self.folder / "net.keras")
        for name, custom in ("layer.h5", "Triple"), ("net.keras", "Net"):
            self.assert_refused(name, f"custom object '{custom}'.* --custom_objects")
            (y,) = self.outputs(name, custom_objects=[str(source)], inputs=self.batch([[1.0, 2.0]]))
            self.assertEqual(y.tolist(), [[3, 6]])
        self.assert_refused("net.keras", "cannot import absent", custom_objects=["absent"])

    def test_code_in_a_file_runs_only_if_trusted(self):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x + 1)])
        model.save(self.folder / "m.keras")
        self.assert_refused("m.keras", "--nosafe_mode")
        (y,) = self.outputs("m.keras", safe_mode=False, inputs=self.batch([[1.0]]))
        self.assertEqual(y.tolist(), [[2]])

    def test_graphs_of_tensorflow_1(self):
        v1 = tf.compat.v1
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x, keep = v1.placeholder("float32", None, "x"), v1.placeholder("float32", (), "keep")
            with tf.device("GPU:0"):
                v1.nn.dropout(2 * x, keep_prob=keep)
            tf.io.write_graph(graph, str(self.folder), "frozen.pb", as_text=False)
            text = "\ufeff" + str(graph.as_graph_def()).replace("\n", "\r\n")
            (self.folder / "frozen.pbtxt").write_text(text, "utf-8")
        with tf.Graph().as_default() as graph, v1.Session() as session:
            x, two = v1.placeholder("float32", None, "x"), v1.get_variable("w", initializer=2.0)
            session.run(two.initializer)
            v1.saved_model.simple_save(
                session, str(self.folder / "saved"), {"x": x}, {"y": x * two}
            )
            tf.io.write_graph(graph, str(self.folder), "unfrozen.pb", as_text=False)
        for name in "frozen.pb", "frozen.pbtxt", "saved", "saved/saved_model.pb":
            (y,) = self.outputs(name, inputs=self.batch(x=[1.0, 2.0]))
            self.assertEqual(y.tolist(), [2, 4], name)
        self.assert_refused("frozen.pb", "'x' has no known shape; give --shape")
        self.assertEqual(self.outputs("frozen.pb", shapes=[("x:0", (3, 4))])[0].shape, (3, 4))
        self.assert_refused("unfrozen.pb", "not frozen: it has the variable 'w'")

    def test_a_saved_model_with_no_signature(self):
        class Negate(tf.Module):
            @tf.function(input_signature=[tf.TensorSpec([None])], autograph=False)
            def __call__(self, x):
                return -x

        tf.saved_model.save(Negate(), self.folder / "saved", signatures={})
        self.assertEqual(self.outputs("saved", inputs=self.batch([3.0]))[0].tolist(), [-3])

    def test_each_unusable_file_has_its_cause(self):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.save_weights(self.folder / "m.weights.h5")
        for name in "junk.pb", "junk.pbtxt":
            (self.folder / name).write_text("hello there")
        (self.folder / "empty.pb").touch()
        for name, cause in {
            "m.weights.h5": "only weights",
            "junk.pb": "not a GraphDef in binary",
            "junk.pbtxt": "not a GraphDef as UTF-8 text",
            "empty.pb": "computes nothing",
        }.items():
            self.assert_refused(name, f"^cannot be loaded: .*{cause}")

    def test_a_file_of_keras_2_says_what_it_needs(self):
        if importlib.util.find_spec("tf_keras"):
            self.skipTest("tf_keras would read it")
        with h5py.File(self.folder / "m.h5", "w") as file:
            file.attrs.update(keras_version="2.4.0", model_config='{"class_name": "TFOpLambda"}')
        with zipfile.ZipFile(self.folder / "m.keras", "w") as archive:
            archive.writestr("metadata.json", '{"keras_version": "2.15.0"}')
            archive.writestr("config.json", '{"class_name": "Lambda"}')
        self.assert_refused("m.h5", "Keras 2 wrote it; install tf_keras")
        self.assert_refused("m.keras", "--nosafe_mode")


class InputsTest(_Case):
    def choose(self, specs, *shapes, inputs=None, batch_factor=1):
        options = files.Options(tuple(map(files.parse_shape, shapes)), inputs)
        return model_inputs.choose(specs, options, batch_factor)

    def shapes(self, *arguments, **options):
        return [array.shape for array in self.choose(*arguments, **options)]

    def test_open_sizes(self):
        image = Spec("image", (None, None, None, None), "uint8")
        self.assertEqual(self.shapes([image], batch_factor=2), [(2, 224, 224, 3)])
        self.assertEqual(self.shapes(TOKENS), [(1, 128)] * 2)
        for spelling in "ids=4,20", "4x20", "(4, 20)", "mask=[4,20]":
            self.assertEqual(self.shapes(TOKENS, spelling), [(4, 20)] * 2, spelling)
        self.assertEqual(self.shapes(TOKENS, "mask=4,9", "4,20"), [(4, 20), (4, 9)])
        with self.assertRaisesRegex(files.ModelError, r"fits no input.*'ids' \(None, None\)"):
            self.choose(TOKENS, "20")

    def test_a_batch_goes_by_name_or_by_order(self):
        ids, mask = np.array([[7, 8]]), np.array([[1, 0]], bool)
        for arrays, named in ([ids, mask], {}), ([], dict(labels=ids, mask=mask, ids=ids * 1.0)):
            found = self.choose(TOKENS, inputs=self.batch(*arrays, **named))
            self.assertEqual([x.tolist() for x in found], [[[7, 8]], [[1, 0]]])
            self.assertEqual([x.dtype.name for x in found], ["int32", "float32"])
        self.assertEqual(self.shapes(TOKENS, inputs=self.batch(ids=ids)), [(1, 2)] * 2)

    def test_a_batch_that_does_not_suit_is_refused(self):
        for arrays, cause in (
            (dict(ids=[[1]], masks=[[1]]), "holds 'ids', 'masks', but the model takes"),
            (dict(ids=[1]), r"shape \(None, None\), but 'ids' in .* has \(1,\)"),
            (dict(ids=[[1.5]]), "takes int32, which cannot hold"),
            (dict(ids=[[1 << 40]]), "takes int32, which cannot hold"),
            (dict(ids=[["a"]]), "takes int32, but"),
            (dict(ids=np.array([[None]])), "holds Python objects"),
            (dict(ids=np.ones((0, 2))), "is empty"),
        ):
            with self.assertRaisesRegex(files.ModelError, cause):
                self.choose(TOKENS, inputs=self.batch(**arrays))
        (self.folder / "batch.csv").write_text("1,2\n")
        with self.assertRaisesRegex(files.ModelError, "not a whole file from np.savez"):
            self.choose(TOKENS, inputs=str(self.folder / "batch.csv"))

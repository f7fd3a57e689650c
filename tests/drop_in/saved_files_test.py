"""Files made with Tenon load without it, and hold no private op and no pin to the device."""

import tempfile
import zipfile
from pathlib import Path

import keras
import tensorflow as tf
from absl.testing import parameterized
from tensorflow.python.framework import convert_to_constants

from tests.drop_in import comparison

IMAGES = comparison.data(2, 6, 6, 3)
SPEC = tf.TensorSpec(IMAGES.shape)


def new_model():
    layers = keras.layers
    stack = [layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten()]
    return keras.Sequential([keras.Input(IMAGES.shape[1:]), *stack, layers.Dense(4, "gelu")])


def save(folder, scoped):
    """Saves in every format after running, so that the optimizer has seen the functions."""
    with tf.device("TENON:0" if scoped else None):
        model = new_model()
        model.compile("adam", "mse")
        model.train_on_batch(IMAGES, comparison.data(2, 4))
        function = tf.function(lambda x: model(x), [SPEC])
        result = function(IMAGES)
        model.save(folder / "model.keras")
        tf.train.Checkpoint(model=model).write(str(folder / "checkpoint"))
        model.export(folder / "exported", verbose=False)
        module = tf.Module()
        module.weights, module.serve = [weight.value for weight in model.weights], function
        tf.saved_model.save(module, str(folder / "module"))
        converter = tf.lite.TFLiteConverter.from_saved_model(str(folder / "exported"))
        (folder / "model.tflite").write_bytes(converter.convert())
        frozen = convert_to_constants.convert_variables_to_constants_v2(
            function.get_concrete_function()
        )
        (folder / "frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    return result


def load(folder):
    restored = new_model()
    tf.train.Checkpoint(model=restored).read(str(folder / "checkpoint")).expect_partial()
    lite = tf.lite.Interpreter(str(folder / "model.tflite")).get_signature_runner()
    [lite_input] = lite.get_input_details()
    graph = tf.compat.v1.GraphDef.FromString((folder / "frozen.pb").read_bytes())
    frozen = tf.function(lambda x: tf.import_graph_def(graph, {"x": x}, ["Identity:0"])[0])
    exported, module = (tf.saved_model.load(str(folder / name)) for name in ("exported", "module"))
    return {
        "keras": keras.models.load_model(folder / "model.keras")(IMAGES),
        "checkpoint": restored(IMAGES),
        "exported": exported.serve(IMAGES),
        "module": module.serve(IMAGES),
        "tflite": next(iter(lite(**{lite_input: IMAGES}).values())),
        "frozen": frozen(IMAGES),
    }


def contents(path):
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


class SavedFilesTest(parameterized.TestCase):
    @parameterized.named_parameters(("unchanged_program", False), ("under_a_device_scope", True))
    def test_files_load_on_stock(self, scoped):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            expected, trace = comparison.submit(True, save, folder, scoped).result()
            self.assertIn("tuned", {op.route for op in trace.ops})
            for path in filter(Path.is_file, folder.rglob("*")):
                self.assertFalse(b"_Tenon" in contents(path), path)
                self.assertFalse(b"TENON" in contents(path), path)
            loading = [comparison.submit(tenon, load, folder) for tenon in (False, True)]
            for future in loading:
                for kind, actual in future.result()[0].items():
                    comparison.assert_same(actual, expected, exact=False, where=kind)

"""Files made with Tenon load without it, and hold no private op and no pin to the device."""

import re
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


def pinned_module(device):
    """Has the device's name from `tf.device`, and from ops that TensorFlow puts by a variable."""
    module = tf.Module()
    module.v = tf.Variable([1.0, 2.0])
    average = tf.train.ExponentialMovingAverage(0.5)
    average.apply([module.v])
    module.shadow = average.average(module.v)

    @tf.function
    def double(x):
        with tf.device(f"{device}:0"):
            return x + x

    @tf.function(input_signature=[])
    def step():
        average.apply([module.v])
        with tf.device(device):
            shadow = module.shadow.read_value()
        return tf.cond(shadow[0] > 0, lambda: double(shadow), lambda: shadow)

    module.step, module.double = step, double
    module.rows = tf.data.Dataset.range(3).map(double)
    with tf.device(f"{device}:0"):
        module.resource = Resource(device=f"{device}:0")
    return module


class Resource(tf.saved_model.experimental.TrackableResource):
    def _create_resource(self):
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="resource")


def save_pinned(folder, device):
    """Returns the devices that each file names."""
    module = pinned_module(device)
    policy = tf.saved_model.experimental.VariablePolicy.SAVE_VARIABLE_DEVICES
    for name, options in [("module", None), ("with_devices", policy)]:
        options = tf.saved_model.SaveOptions(experimental_variable_policy=options)
        tf.saved_model.save(module, str(folder / name), module.step, options)
    tf.train.Checkpoint(v=module.v, rows=iter(module.rows)).write(str(folder / "checkpoint"))
    (folder / "dataset.pb").write_bytes(module.rows._as_serialized_graph().numpy())
    module.rows.save(str(folder / "rows"))

    function = tf.function(lambda: module.double(module.v.read_value())).get_concrete_function()
    frozen = convert_to_constants.convert_variables_to_constants_v2(function)
    (folder / "frozen.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())

    archive = keras.export.ExportArchive()
    archive.track(module)
    archive.add_endpoint("serve", lambda x: module.double(x * module.v), [tf.TensorSpec([2])])
    archive.write_out(str(folder / "archive"), verbose=False)

    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph()) as session:
        with tf.device(f"/job:localhost/device:{device}:0"):
            y = module.double(v1.get_variable("v", initializer=[1.0]) + 1)
        tf.raw_ops.AnonymousMultiDeviceIteratorV3(
            devices=[f"/device:{device}:0"], output_types=[tf.int64], output_shapes=[[]]
        )
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "v1"))
        v1.train.export_meta_graph(str(folder / "scoped.meta"), clear_extraneous_savers=True)
        v1.saved_model.simple_save(session, str(folder / "built"), {"x": y}, {"y": y})
        tf.io.write_graph(session.graph, str(folder), "graph.pbtxt")
        by_hand = v1.GraphDef(node=[op.node_def for op in session.graph.get_operations()])
        v1.train.write_graph(by_hand, str(folder), "by_hand.pb", as_text=False)
        # Neither the live graph nor the caller's message has changed.
        assert f"{device}:0" in y.device and y.device in {node.device for node in by_hand.node}

    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    names = rb"(?:/\w+:\w+)*/device:[A-Z]+(?::[0*])?|TENON"
    found = {name: set(re.findall(names, contents(path))) for name, path in files.items()}
    return {name: sorted(devices) for name, devices in found.items() if devices}


def import_beside_the_original(device):
    """The serialized functions differ from those of the same origin that are still registered."""
    module = pinned_module(device)
    outer = tf.function(lambda x: tf.cond(x > 0, lambda: module.double(x), lambda: x))
    function = tf.function(lambda x: outer(x)).get_concrete_function(tf.TensorSpec([]))
    graph = function.graph.as_graph_def()

    def both(x):
        return function(x) + tf.import_graph_def(graph, {"x": x}, ["Identity:0"])[0]

    wrapped = tf.compat.v1.wrap_function(both, [tf.TensorSpec([])])
    names = [f.signature.name for f in wrapped.graph.as_graph_def().library.function]
    assert len(names) == len(set(names))
    frozen = convert_to_constants.convert_variables_to_constants_v2(wrapped)
    return [call(tf.constant(1.0)) for call in (function, wrapped, frozen)]


def load_pinned(folder):
    """Loads as a server does, where a device that does not exist is an error."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        return session.run(meta_graph.signature_def["serving_default"].outputs["output_0"].name)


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

    def test_files_name_the_cpu_where_stock_does(self):
        stock, ours = (Path(self.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        expected, _ = comparison.submit(False, save_pinned, stock, "CPU").result()
        actual, _ = comparison.submit(True, save_pinned, ours, "TENON").result()
        self.assertContainsSubset(["module/saved_model.pb", "frozen.pb", "dataset.pb"], expected)
        self.assertEqual(actual, expected)
        for name in ("module", "with_devices"):
            for tenon in (False, True):
                result, _ = comparison.submit(tenon, load_pinned, ours / name).result()
                self.assertEqual(result.tolist(), [2.0, 4.0])

    def test_a_serialized_graph_is_imported_by_the_process_that_made_it(self):
        results, _ = comparison.submit(True, import_beside_the_original, "TENON").result()
        self.assertEqual(tf.nest.flatten(results), [2.0, 4.0, 4.0])

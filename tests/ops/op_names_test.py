"""Tenon's ops leave every unprefixed name free, and graphs that hold their old names load."""

import ctypes
import inspect
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf
from absl.testing import parameterized
from google.protobuf import text_format
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import op_def_registry, ops

from tensorflow_tenon import _ops
from tests.support import processes

# Written by release 0.1.0, with all thirteen old names. Every later release must load it as it is.
# `fields` is a container of one field of degree 1, and `decay(time)` is the factor by which that
# field has shrunk at that time, exp(-2 time). It diffuses in a branch of a tf.cond.
VERSION_1 = str(Path(__file__).with_name("fixtures") / "op_names_v1")
v1 = tf.compat.v1


def stored_meta_graph():
    data = Path(VERSION_1, "saved_model.pb").read_bytes()
    return saved_model_pb2.SavedModel.FromString(data).meta_graphs[0]


def decay_in_session(session, meta_graph):
    signature = meta_graph.signature_def["serving_default"]
    return session.run(signature.outputs["output_0"].name, {signature.inputs["time"].name: 0.5})


def through_load():
    model, time = tf.saved_model.load(VERSION_1), tf.constant(0.5, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(time)
        decay = model.decay(time)
    assert math.isclose(tape.gradient(decay, time), -2 / math.e)
    model.fields.append(1.0)
    assert model.fields.size() == 2
    return decay


def through_saving_again():
    with tempfile.TemporaryDirectory() as folder:
        model = tf.saved_model.load(VERSION_1)
        tf.saved_model.save(model, folder, signatures=model.signatures)
        assert b"TenonSphereDiffuse" in Path(folder, "saved_model.pb").read_bytes()
        return tf.saved_model.load(folder).decay(0.5)


def through_keras():
    layer = keras.layers.TFSMLayer(VERSION_1, "serving_default", dtype="float64")
    return layer(tf.constant(0.5, tf.float64))["output_0"]


def through_session_loader():
    with v1.Session(graph=tf.Graph()) as session:
        return decay_in_session(session, v1.saved_model.load(session, ["serve"], VERSION_1))


def through_meta_graph():
    meta_graph = stored_meta_graph()
    with v1.Session(graph=tf.Graph()) as session:
        v1.train.import_meta_graph(meta_graph).restore(session, f"{VERSION_1}/variables/variables")
        return decay_in_session(session, meta_graph)


def through_graph_def():
    meta_graph = stored_meta_graph()
    with v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(meta_graph.graph_def, name="")
        assert meta_graph == stored_meta_graph(), "the caller's graph was changed"
        saver = meta_graph.saver_def
        path = f"{VERSION_1}/variables/variables"
        session.run(saver.restore_op_name, {saver.filename_tensor_name: path})
        return decay_in_session(session, meta_graph)


LOADERS = [
    through_load,
    through_saving_again,
    through_keras,
    through_session_loader,
    through_meta_graph,
    through_graph_def,
]


def register_op(name, inputs, output):
    """Defines a user's op, as loading their library would. A name that is taken aborts."""
    api = ctypes.CDLL(str(Path(tf.__file__).with_name("libtensorflow_cc.so.2")))
    api.TF_NewOpDefinitionBuilder.restype = api.TF_NewStatus.restype = ctypes.c_void_p
    builder = ctypes.c_void_p(api.TF_NewOpDefinitionBuilder(name.encode()))
    for argument in inputs:
        api.TF_OpDefinitionBuilderAddInput(builder, argument.encode())
    api.TF_OpDefinitionBuilderAddOutput(builder, output.encode())
    api.TF_RegisterOpDefinition(builder, ctypes.c_void_p(api.TF_NewStatus()))
    ops.RegisterGradient(name)(lambda op, gradient: None)


def register_users_ops():
    # No node can tell the first from Tenon's, and no definition can tell the second.
    register_op("ArrayContainerGetSize", ["handle: resource"], "out: int32")
    register_op("ArrayContainerGetMemoryUsed", ["handle: resource"], "bytes: int64")
    register_op("SphereDiffuse", ["x: float"], "y: float")


def users_op_after_each_import(name, dtype):
    with tf.Graph().as_default() as graph:
        graph.create_op(name, [v1.placeholder(dtype, [])], name="theirs")
        meta_graph = v1.train.export_meta_graph()
    found = set()
    for load in (v1.train.import_meta_graph, lambda m: tf.import_graph_def(m.graph_def, name="")):
        with tf.Graph().as_default() as graph:
            load(meta_graph)
            found.add(graph.get_operation_by_name("theirs").type)
    return found


def run(function, *arguments, mode):
    return processes.worker(TENON=mode).submit(function, *arguments).result()


class NamesTest(parameterized.TestCase):
    def test_every_op_and_gradient_has_the_prefix(self):
        wrappers = inspect.getmembers(_ops.library(), inspect.isfunction)
        names = [name for name, _ in wrappers if op_def_registry.get(name) is not None]
        self.assertIn("TenonArrayContainerGetSize", names)
        self.assertEmpty([name for name in names if not name.startswith("Tenon")])
        for name in ops._gradient_registry.list():
            self.assertNotRegex(name, "^(ArrayContainer|Sphere)")

    @parameterized.product(load=LOADERS, mode=["on", "off"])
    def test_version_1_loads(self, load, mode):
        self.assertAlmostEqual(float(run(load, mode=mode)), 1 / math.e)

    def test_version_1_loads_after_a_plain_import(self):
        code = "import sys, tensorflow as tf; print(tf.saved_model.load(sys.argv[1]).decay(0.5))"
        self.assertIn("0.367879", processes.run_python(code, VERSION_1, TENON="off").stdout)

    def test_version_1_loads_beside_a_users_ops_which_stay_theirs(self):
        worker = processes.worker.__wrapped__(TENON="off")  # Its own, since ops stay registered.
        self.addCleanup(worker.shutdown)
        worker.submit(register_users_ops).result()
        for load in LOADERS:
            self.assertAlmostEqual(float(worker.submit(load).result()), 1 / math.e, msg=load)
        for name, dtype in [
            ("ArrayContainerGetSize", tf.resource),
            ("ArrayContainerGetMemoryUsed", tf.resource),
            ("SphereDiffuse", tf.float32),
        ]:
            self.assertEqual(
                worker.submit(users_op_after_each_import, name, dtype).result(), {name}
            )

    @parameterized.named_parameters(
        (
            "by_its_attributes",
            'graph_def { node { name: "n" op: "ArrayContainerCreate" } }',
        ),
        (
            "by_its_inputs",
            'graph_def { node { name: "n" op: "ArrayContainerGetSize" } }',
        ),
        (
            "by_its_output",
            """graph_def { library { function {
                 signature {
                   name: "f"
                   input_arg { name: "h" type: DT_RESOURCE } output_arg { name: "y" type: DT_INT32 }
                 }
                 node_def { name: "n" op: "ArrayContainerGetSize" input: "h" }
                 ret { key: "y" value: "n:out:0" }
               } } node { name: "call" op: "f" input: "h" }
               node { name: "h" op: "Placeholder" attr { key: "dtype" value { type: DT_RESOURCE } }
               } }""",
        ),
        (
            "by_its_definition",
            """meta_info_def { stripped_op_list { op {
                 name: "ArrayContainerGetSize"
                 input_arg { name: "handle" type: DT_RESOURCE }
                 output_arg { name: "out" type: DT_INT32 }
               } } }
               graph_def {
               node { name: "h" op: "Placeholder" attr { key: "dtype" value { type: DT_RESOURCE } }
               }
               node { name: "n" op: "ArrayContainerGetSize" input: "h" }
               }""",
        ),
    )
    def test_a_users_op_that_is_not_loaded_is_still_reported_missing(self, text):
        self.assertIsNone(op_def_registry.get("ArrayContainerGetSize"))
        meta_graph = text_format.Parse(text, v1.MetaGraphDef())
        with (
            tf.Graph().as_default(),
            self.assertRaisesRegex(tf.errors.NotFoundError, "not registered 'ArrayContainer"),
        ):
            v1.train.import_meta_graph(meta_graph)

    def test_the_doctor_knows_the_old_names(self):
        command = [sys.executable, "-m", "tensorflow_tenon._cli", "doctor", VERSION_1]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, "old op names.*13")

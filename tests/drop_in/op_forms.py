"""Runs a script of raw ops in either form: eagerly, or as a graph in a TensorFlow 1 session.

A script takes an `Ops` and returns tensors, within lists.
"""

import functools

import tensorflow as tf
from tensorflow.core.protobuf import rewriter_config_pb2
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library, op_def_registry

FORMS = ("eager", "session")


def inferred_attributes(op):
    """Returns the names of the attributes that follow from the inputs, and must not be given."""
    return {name for a in op.input_arg for name in (a.type_attr, a.type_list_attr, a.number_attr)}


def _add_to_graph(name, arguments):
    op = op_def_registry.get(name)
    defaults = {
        a.name: None
        for a in op.attr
        if a.HasField("default_value") and a.name not in inferred_attributes(op)
    }
    return op_def_library._apply_op_helper(name, name.lstrip("_"), **(defaults | arguments))[2]


def _execute_private(name, arguments):
    """Runs an op that has no Python function. A node in a scratch graph infers its attributes."""
    originals = {}

    def stand_in(value):
        if isinstance(value, list):
            return [stand_in(item) for item in value]
        if not tf.is_tensor(value):
            return value
        placeholder = tf.compat.v1.placeholder(value.dtype)
        originals[placeholder.name] = value
        return placeholder

    with tf.Graph().as_default():
        node = _add_to_graph(name, {key: stand_in(value) for key, value in arguments.items()})
    inputs = [
        originals[x.name] if x.name in originals else tf.constant(tf.get_static_value(x), x.dtype)
        for x in node.inputs
    ]
    attributes = ()
    for key, value in node.node_def.attr.items():
        is_shape = value.HasField("shape")
        attributes += key, tf.TensorShape(value.shape) if is_shape else node.get_attr(key)
    return execute.execute(name.encode(), len(node.outputs), inputs, attributes, context.context())


class Ops:
    """`ops.Name(*inputs, **attributes)` calls any op, private or not, after the call before it.

    It returns the op's one output, or else a flat list of them.
    """

    def __init__(self):
        self.last = []

    def __getattr__(self, name):
        return functools.partial(self.call, name)

    def call(self, name, /, *inputs, **attributes):
        names = [argument.name for argument in op_def_registry.get(name).input_arg]
        arguments = dict(zip(names, inputs, strict=True)) | attributes
        if not tf.executing_eagerly():
            with tf.control_dependencies(self.last):
                self.last = [_add_to_graph(name, arguments)]
            outputs = self.last[0].outputs
        elif hasattr(tf.raw_ops, name):
            outputs = getattr(tf.raw_ops, name)(**arguments)
        else:
            outputs = _execute_private(name, arguments)
        outputs = [] if outputs is None else tf.nest.flatten(outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def send_to_device(self, handle):
        """In a graph, draws the ops that use a resource to the device, wherever the resource is.

        The placer keeps ops beside the op that gives them a handle, and cannot see through a Recv.
        Eagerly, ops always run beside the resource.
        """
        if tf.executing_eagerly():
            return handle
        devices = [device.name for device in tf.compat.v1.get_default_session().list_devices()]
        cpu = next(name for name in devices if "CPU" in name)
        device = next((name for name in devices if "TENON" in name), cpu)
        route = {"send_device": cpu, "send_device_incarnation": 1, "recv_device": device}
        with tf.device(cpu):
            self.Send(handle, tensor_name=handle.name, **route)
        with tf.device(device):
            return self.Recv(tensor_type=tf.resource, tensor_name=handle.name, **route)


def _session_config():
    """Turns off what would compute the op ahead on the CPU, or remove it from the graph."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    rewrites = config.graph_options.rewrite_options
    rewrites.disable_model_pruning = True
    off = rewriter_config_pb2.RewriterConfig.OFF
    rewrites.constant_folding = rewrites.arithmetic_optimization = off
    rewrites.dependency_optimization = rewrites.loop_optimization = off
    return config


def run(script, form):
    """Returns the script's results. No device is named, as in most programs."""
    ops = Ops()
    if form == "eager":
        return [script(ops)]
    with tf.Graph().as_default(), tf.compat.v1.Session(config=_session_config()) as session:
        results = script(ops)
        return session.run([[results], ops.last])[0]

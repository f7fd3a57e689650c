"""Writes the CPU's name for the device's in every graph that Python serializes.

A graph that named the device would load only where Tenon is installed. Such names come from the
program's own `tf.device`, and from TensorFlow, which copies a variable's device to ops near it.
The graph that runs keeps its names: only the serialized copy changes.
"""

from typing import Any

from tensorflow.core.framework import graph_pb2
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.framework import constant_op, graph_io, meta_graph, ops
from tensorflow.python.saved_model import save

from tensorflow_tenon import _core
from tensorflow_tenon.hooks import _device_names
from tensorflow_tenon.hooks._patching import replaces


def install() -> None:
    as_graph_def = ops.Graph.as_graph_def
    create_meta_graph = meta_graph.create_meta_graph_def
    build_saved_model = save._build_meta_graph
    write_graph = graph_io.write_graph
    serialize_dataset = dataset_ops.DatasetV2._as_serialized_graph

    @replaces(ops.Graph, "as_graph_def")
    def graph_on_cpu(*arguments: Any, **keywords: Any) -> Any:
        graph = as_graph_def(*arguments, **keywords)
        _device_names.move_graph(graph)
        return graph

    @replaces(meta_graph, "create_meta_graph_def")
    def meta_graph_on_cpu(*arguments: Any, **keywords: Any) -> Any:
        meta = create_meta_graph(*arguments, **keywords)
        _device_names.move_meta_graph(meta)
        return meta

    @replaces(save, "_build_meta_graph")
    def saved_model_on_cpu(*arguments: Any, **keywords: Any) -> Any:
        results = build_saved_model(*arguments, **keywords)
        _device_names.move_meta_graph(results[0])
        return results

    @replaces(graph_io, "write_graph", exported=True)
    def write_on_cpu(graph_or_graph_def: Any, *arguments: Any, **keywords: Any) -> Any:
        return write_graph(_device_names.moved(graph_or_graph_def), *arguments, **keywords)

    @replaces(dataset_ops.DatasetV2, "_as_serialized_graph")
    def dataset_on_cpu(*arguments: Any, **keywords: Any) -> Any:
        tensor = serialize_dataset(*arguments, **keywords)
        if not isinstance(tensor, ops.EagerTensor):
            return tensor
        serialized = tensor.numpy()
        if _core.DEVICE_TYPE.encode() not in serialized:
            return tensor
        graph = graph_pb2.GraphDef.FromString(serialized)
        _device_names.move_graph(graph)
        return constant_op.constant(graph.SerializeToString(deterministic=True))

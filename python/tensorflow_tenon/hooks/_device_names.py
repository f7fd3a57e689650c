"""Replaces the device's name with the CPU's in the messages that describe a graph."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.python.framework import op_def_registry

from tensorflow_tenon import _core

_DEVICE = rf"(?:^|/)(?:device:)?{_core.DEVICE_TYPE}(:\d+)?(?::\*)?(?=/|$)"
_FUNCTION_SUFFIX = "_on_cpu"


def move_graph(graph: graph_pb2.GraphDef) -> None:
    """Changes a GraphDef in place.

    A function that changes gets a new name. The graph may be imported into this process, where the
    original is registered, and TensorFlow refuses two definitions of one name.
    """
    _move_nodes(graph.node)
    changed = {f.signature.name for f in graph.library.function if _move_nodes(f.node_def)}
    if changed:
        _rename_functions(graph, _with_callers(graph.library, changed))


def move_meta_graph(meta: meta_graph_pb2.MetaGraphDef) -> None:
    """Changes a MetaGraphDef in place."""
    if not meta.HasField("object_graph_def"):
        return move_graph(meta.graph_def)
    # The objects refer to functions by name, and their loader gives every function a new one.
    _move_nodes(_nodes(meta.graph_def))
    for saved in meta.object_graph_def.nodes:
        components = saved.variable.experimental_distributed_variable_components
        for message in (saved.resource, saved.variable, *components):
            _move_field(message)


def moved(message: Any) -> Any:
    """Returns a changed copy of a GraphDef or MetaGraphDef, and anything else as it is."""
    is_graph = isinstance(message, graph_pb2.GraphDef)
    if not is_graph and not isinstance(message, meta_graph_pb2.MetaGraphDef):
        return message
    # Most graphs are clean already, and a frozen one is too large to copy for nothing.
    nodes = _nodes(message if is_graph else message.graph_def)
    if not any(_core.DEVICE_TYPE in node.device or _device_attributes(node.op) for node in nodes):
        return message
    copy = type(message)()
    copy.CopyFrom(message)
    (move_graph if is_graph else move_meta_graph)(copy)
    return copy


def _nodes(graph: graph_pb2.GraphDef) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _on_cpu(device: str) -> str:
    # Whatever the index: there may be several of the device, but a reader has one CPU.
    return re.sub(_DEVICE, lambda match: "/device:CPU:" + ("0" if match[1] else "*"), device)


@functools.lru_cache(maxsize=4096)
def _device_attributes(op: str) -> tuple[str, ...]:
    """Returns the op's attributes that hold devices' names, as a MultiDeviceIterator's do."""
    op_def = op_def_registry.get(op)
    attributes = op_def.attr if op_def else ()
    return tuple(a.name for a in attributes if "device" in a.name and "string" in a.type)


def _move_field(message: Any) -> bool:
    if _core.DEVICE_TYPE not in message.device:
        return False
    message.device = _on_cpu(message.device)
    return True


def _move_attribute(value: Any) -> bool:
    before = value.SerializeToString()
    if value.HasField("s"):
        value.s = _on_cpu(value.s.decode("latin-1")).encode("latin-1")
    for index, name in enumerate(value.list.s):
        value.list.s[index] = _on_cpu(name.decode("latin-1")).encode("latin-1")
    return bool(value.SerializeToString() != before)


def _move_nodes(nodes: Iterable[Any]) -> bool:
    """Returns whether any of them named the device."""
    changed = False
    for node in nodes:
        changed |= _move_field(node)
        for name in _device_attributes(node.op):
            if name in node.attr:
                changed |= _move_attribute(node.attr[name])
    return changed


def _function_attributes(message: Any) -> Iterator[Any]:
    """Yields the NameAttrList of each function that a node, or such a list, has as an attribute."""
    for value in message.attr.values():
        for function in [value.func] if value.HasField("func") else value.list.func:
            yield function
            yield from _function_attributes(function)


def _with_callers(library: Any, names: set[str]) -> set[str]:
    """Adds the functions that call these, whose definitions change with their callees' names."""
    callees = {}
    for function in library.function:
        called = {node.op for node in function.node_def}
        called |= {f.name for node in function.node_def for f in _function_attributes(node)}
        callees[function.signature.name] = called
    while callers := {name for name, called in callees.items() if called & names} - names:
        names = names | callers
    return names


def _rename_functions(graph: graph_pb2.GraphDef, names: set[str]) -> None:
    library = graph.library
    taken = {function.signature.name for function in library.function}
    new_names = {}
    for name in sorted(names):
        new_name = name + _FUNCTION_SUFFIX
        while new_name in taken:
            new_name += _FUNCTION_SUFFIX
        taken.add(new_name)
        new_names[name] = new_name

    def rename(message: Any, field: str) -> None:
        if new_name := new_names.get(getattr(message, field)):
            setattr(message, field, new_name)

    for function in library.function:
        rename(function.signature, "name")
    for gradient in library.gradient:
        rename(gradient, "function_name")
    for gradient in (*library.gradient, *library.registered_gradients):
        rename(gradient, "gradient_func")
    for node in _nodes(graph):
        rename(node, "op")
        for function in _function_attributes(node):
            rename(function, "name")

"""Renames the ops of a saved graph from version 1 of their names to version 2.

Version 1 had no prefix, so an op of such a name may be someone else's. Signatures decide.
"""

import collections
from collections.abc import Iterator
from typing import Any

from tensorflow.python.framework import op_def_registry

_PREFIX = "Tenon"
_VERSION_1 = frozenset(
    [
        "ArrayContainerAppend",
        "ArrayContainerClear",
        "ArrayContainerCreate",
        "ArrayContainerExport",
        "ArrayContainerGet",
        "ArrayContainerGetMemoryUsed",
        "ArrayContainerGetSize",
        "ArrayContainerImport",
        "ArrayContainerSet",
        "ArrayContainerStack",
        "SphereAnalyze",
        "SphereDiffuse",
        "SphereSynthesize",
    ]
)


def migrate(meta_graph: Any) -> set[str]:
    """Renames Tenon's ops in a MetaGraphDef, in place. Returns their old names."""
    op_list = meta_graph.meta_info_def.stripped_op_list
    names = _names_to_migrate(meta_graph.graph_def, op_list)
    if names:
        _rename(meta_graph.graph_def, names)
        for op_def in op_list.op:
            if op_def.name in names:
                op_def.name = _PREFIX + op_def.name
    return names


def migrated(graph: Any, op_list: Any = None) -> Any:
    """Returns a copy of a GraphDef with Tenon's ops renamed, or itself if it has none to rename.

    Args:
        graph: The GraphDef, which is not changed.
        op_list: The OpList of the process that wrote it, if that is known.
    """
    names = _names_to_migrate(graph, op_list)
    if not names:
        return graph
    copy = type(graph)()
    copy.CopyFrom(graph)
    _rename(copy, names)
    return copy


def _nodes(graph: Any) -> Iterator[Any]:
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def _rename(graph: Any, names: set[str]) -> None:
    for node in _nodes(graph):
        if node.op in names:
            node.op = _PREFIX + node.op


def _names_to_migrate(graph: Any, op_list: Any) -> set[str]:
    uses = collections.defaultdict(list)
    for node in _nodes(graph):
        if node.op in _VERSION_1:
            uses[node.op].append(node)
    if not uses:
        return set()
    for function in graph.library.function:
        uses.pop(function.signature.name, None)  # Those nodes call a function of that name.
    saved = {op_def.name: op_def for op_def in op_list.op} if op_list is not None else {}
    outputs = _outputs_read(graph)

    def fits(name: str, registered_name: str) -> bool:
        op_def = op_def_registry.get(registered_name)
        if op_def is None:
            return False
        if name in saved:
            return _definition_fits(saved[name], op_def)
        has_outputs = outputs[name] <= {output.name for output in op_def.output_arg}
        return has_outputs and all(_node_fits(node, op_def) for node in uses[name])

    ours = {name for name in uses if fits(name, _PREFIX + name)}
    only_ours = {name for name in ours if not fits(name, name)}
    # Version 1 took all of its names at once, so a graph that it wrote has no other op of such a
    # name. That settles the names whose nodes would suit a user's op as well.
    written_by_version_1 = bool(only_ours) and len(ours) == len(uses)
    return ours if written_by_version_1 else only_ours


def _outputs_read(graph: Any) -> dict[str, set[str]]:
    """Returns by op the names of outputs that functions read, which they spell node:output:0."""
    outputs = collections.defaultdict(set)
    for function in graph.library.function:
        op_of_node = {node.name: node.op for node in function.node_def}
        inputs = [tensor for node in function.node_def for tensor in node.input]
        for tensor in [*inputs, *function.ret.values()]:
            node_name, *output = tensor.split(":")
            if output and node_name in op_of_node:
                outputs[op_of_node[node_name]].add(output[0])
    return outputs


def _definition_fits(saved: Any, op_def: Any) -> bool:
    def signature(arguments: Any) -> list[tuple[str, int, str]]:
        return [(argument.name, argument.type, argument.type_attr) for argument in arguments]

    return (
        signature(saved.input_arg) == signature(op_def.input_arg)
        and signature(saved.output_arg) == signature(op_def.output_arg)
        and _attributes_fit({attribute.name for attribute in saved.attr}, op_def)
    )


def _node_fits(node: Any, op_def: Any) -> bool:
    inputs = sum(not name.startswith("^") for name in node.input)
    takes_a_list = any(arg.number_attr or arg.type_list_attr for arg in op_def.input_arg)
    attributes = {name for name in node.attr if not name.startswith("_")}
    return (takes_a_list or inputs == len(op_def.input_arg)) and _attributes_fit(attributes, op_def)


def _attributes_fit(names: set[str], op_def: Any) -> bool:
    required = {attr.name for attr in op_def.attr if not attr.HasField("default_value")}
    return required <= names <= {attr.name for attr in op_def.attr}

"""Lists the ops of a SavedModel or a frozen graph that this TensorFlow lacks. Runs none of them."""

import collections
import contextlib
from pathlib import Path
from typing import Any

from tensorflow_tenon import _model_files
from tensorflow_tenon._doctor.probes import channel

_PLACES_SHOWN = 3


def _read(path: Path) -> list[Any]:
    """Returns the file's MetaGraphDefs, which are none if it is damaged."""
    from google.protobuf import message, text_format
    from tensorflow.core.framework import graph_pb2
    from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

    def parse(result: Any) -> Any:
        with contextlib.suppress(message.DecodeError, text_format.ParseError, UnicodeDecodeError):
            if path.suffix.lower() == ".pbtxt":
                return text_format.Parse(path.read_text("utf-8-sig"), result())
            return result.FromString(path.read_bytes())
        return result()

    # Either may have the other's name. A SavedModel, read as a graph, has no nodes.
    graph = parse(graph_pb2.GraphDef)
    if graph.node and all(node.op for node in graph.node):
        return [meta_graph_pb2.MetaGraphDef(graph_def=graph)]
    return [m for m in parse(saved_model_pb2.SavedModel).meta_graphs if m.HasField("graph_def")]


def _uses_by_op(meta_graphs: list[Any]) -> dict[str, list[str]]:
    uses = collections.defaultdict(list)
    for meta_graph in meta_graphs:
        # However deeply functions call each other, the library holds them side by side.
        graph = meta_graph.graph_def
        functions = {f.signature.name: f.node_def for f in graph.library.function}
        for place, nodes in [("the main graph", graph.node), *functions.items()]:
            for node in nodes:
                if node.op not in functions:
                    uses[node.op].append(f"node {node.name} in {place}")
    return uses


def examine(tf: Any, path: Path, label: str, has_unloaded_ops: bool) -> None:
    """`label` starts each fact and cause, to tell this model from others in its report."""
    from tensorflow.python.framework import op_def_registry

    from tensorflow_tenon._ops import migration

    if path.is_dir():
        path = next(
            path / name for name in _model_files.SAVED_MODEL_FILES if (path / name).is_file()
        )
    channel.step(f"{label}read the model", "Save the model again.")
    if not (meta_graphs := _read(path)):
        cause = f"{label}is a damaged or truncated SavedModel"
        if path.name not in _model_files.SAVED_MODEL_FILES:
            cause = "is damaged, or is neither a frozen graph nor a SavedModel"
        return channel.fault("unreadable", cause, [], "Save or download the model again.")

    if old_names := set().union(*map(migration.migrate, meta_graphs)):
        text = f"{len(old_names)}, which only Python's loaders migrate"
        channel.fact(f"{label}old op names", text)
    uses = _uses_by_op(meta_graphs)
    saved_by = meta_graphs[0].meta_info_def.tensorflow_version
    channel.fact(f"{label}saved by", f"TensorFlow {saved_by or 'of unknown version'}")
    channel.fact(f"{label}kinds of op", str(len(uses)))
    fix = (
        "Before loading the model, import the op's package or load its library. To check that, "
        "give the doctor the library too."
    )
    if saved_by and saved_by != tf.__version__:
        fix += f" If the op is TensorFlow's own, use TensorFlow {saved_by}."
    if has_unloaded_ops:
        fix = "Leave out --static, to see whether the libraries that you gave have it."
    report = channel.warning if has_unloaded_ops else channel.fault
    for op, places in sorted(uses.items()):
        if op_def_registry.get(op) is None:
            more = len(places) - _PLACES_SHOWN
            report(
                "unknown-op",
                f"{label}TensorFlow {tf.__version__} does not know the op {op}",
                places[:_PLACES_SHOWN] + ([f"and {more} more"] if more > 0 else []),
                fix,
            )

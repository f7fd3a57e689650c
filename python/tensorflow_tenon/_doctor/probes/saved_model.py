"""Lists the ops of a SavedModel that this TensorFlow does not know. Runs nothing of the model."""

import collections
import importlib
from pathlib import Path

from tensorflow_tenon._doctor.probes import channel

_PLACES_SHOWN = 3


def main(path: str) -> None:
    channel.step("import tensorflow", "Run `tenon doctor` with no path.")
    tf = importlib.import_module("tensorflow")
    from google.protobuf import message, text_format
    from tensorflow.core.protobuf import saved_model_pb2
    from tensorflow.python.framework import op_def_registry

    from tensorflow_tenon._ops import migration

    channel.step("read the model", "Save the model again.")
    model = saved_model_pb2.SavedModel()
    try:
        if path.endswith(".pbtxt"):
            text_format.Parse(Path(path).read_text(), model)
        else:
            model.ParseFromString(Path(path).read_bytes())
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError):
        model.Clear()
    if not model.meta_graphs:
        cause = "is a damaged or truncated SavedModel"
        return channel.fault("unreadable", cause, [], "Save or download the model again.")

    if old_names := set().union(*map(migration.migrate, model.meta_graphs)):
        channel.fact("old op names", f"{len(old_names)}, which only Python's loaders migrate")

    uses = collections.defaultdict(list)
    for meta_graph in model.meta_graphs:
        # However deeply functions call each other, the library holds them side by side.
        graph = meta_graph.graph_def
        functions = {f.signature.name: f.node_def for f in graph.library.function}
        for place, nodes in [("the main graph", graph.node), *functions.items()]:
            for node in nodes:
                if node.op not in functions:
                    uses[node.op].append(f"node {node.name} in {place}")
    saved_by = model.meta_graphs[0].meta_info_def.tensorflow_version or "of unknown version"
    channel.fact("saved by", f"TensorFlow {saved_by}")
    channel.fact("kinds of op", str(len(uses)))
    fix = "Before loading the model, import the op's package or load its library."
    if saved_by != tf.__version__:
        fix += f" If the op is TensorFlow's own, use TensorFlow {saved_by}."
    for op, places in sorted(uses.items()):
        if op_def_registry.get(op) is None:
            more = len(places) - _PLACES_SHOWN
            channel.fault(
                "unknown-op",
                f"TensorFlow {tf.__version__} does not know the op {op}",
                places[:_PLACES_SHOWN] + ([f"and {more} more"] if more > 0 else []),
                fix,
            )

"""Loads the op libraries that were given, and then examines models of any format."""

import importlib
from pathlib import Path

from tensorflow_tenon import _model_files
from tensorflow_tenon._doctor.probes import channel, graphs, keras_files


def main(mode: str, given: str, *arguments: str) -> None:
    """`arguments` are ops=PATH and model=PATH. Each model is the path `given`, or lies in it."""
    pairs = [argument.split("=", 1) for argument in arguments]
    ops = [Path(path) for kind, path in pairs if kind == "ops"]
    is_static = mode == "static"
    channel.step("import tensorflow", "Run `tenon doctor` with no path.")
    tf = importlib.import_module("tensorflow")
    if ops:
        label = "not loaded, under --static" if is_static else "loaded first"
        channel.fact(label, ", ".join(op.name for op in ops))
    for op in [] if is_static else ops:
        channel.step(f"load {op.name}", "It may clash with another library that is loaded.")
        tf.load_library(str(op))
    for path in (Path(path) for kind, path in pairs if kind == "model"):
        if _model_files.format_of(path) in ("saved model", "graph", "text graph"):
            label = "" if path == Path(given) else f"{path.relative_to(given)}: "
            graphs.examine(tf, path, label, has_unloaded_ops=is_static and bool(ops))
        else:
            keras_files.examine(tf, path, is_static)

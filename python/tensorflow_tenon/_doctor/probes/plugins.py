"""Loads plugins one by one, to see which of them breaks the import."""

import os

from tensorflow_tenon._doctor.probes import channel


def main(*paths: str) -> None:
    tf = channel.import_bare_tensorflow()
    for path in paths:
        channel.fact("loading", path)
        channel.step(f"load {os.path.basename(path)}", "Remove it.")
        channel.load_plugin(path)
        tf.config.list_physical_devices()

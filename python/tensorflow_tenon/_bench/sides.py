"""The sides that a benchmark compares: Tenon, stock TensorFlow and other engines."""

import os
import statistics
from collections.abc import Iterable, MutableMapping
from typing import NamedTuple


class Side(NamedTuple):
    title: str
    engine: str
    variables: dict[str, str]
    folder: str | None = None  # Of further packages, which only this side's process can import.
    requests: str = "tensorflow_tenon._bench.worker:Requests"  # The class that answers in it.

    def set_environment(self, environment: MutableMapping[str, str] = os.environ) -> None:
        """Prepares a process that has not imported TensorFlow yet: by default, this one."""
        # A side that does not choose is timed as installed, whatever the user's shell says.
        environment.pop("TF_ENABLE_ONEDNN_OPTS", None)
        environment.update(TENON_CHECK="0", TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow")
        environment.update(self.variables)


SIDES = {
    "tenon": Side("Tenon", "tensorflow", {"TENON": "on"}),
    "onednn_off": Side(
        "stock without oneDNN", "tensorflow", {"TENON": "off", "TF_ENABLE_ONEDNN_OPTS": "0"}
    ),
    "onednn_on": Side(
        "stock with oneDNN", "tensorflow", {"TENON": "off", "TF_ENABLE_ONEDNN_OPTS": "1"}
    ),
    "xla": Side("XLA", "xla", {"TENON": "off"}),
    "openvino": Side("OpenVINO", "openvino", {"TENON": "off"}),
}
STOCK = ("onednn_off", "onednn_on")


def speedup(others: Iterable[float], tenons: Iterable[float]) -> dict[str, float]:
    """Compares the rounds that both sides ran."""
    ratios = [other / own for other, own in zip(others, tenons, strict=False)]
    return {"median": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}

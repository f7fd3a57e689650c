"""Chooses the sides that can run a workload, times them, and checks that they ran one network."""

import importlib.metadata
import math
from typing import Any

from tensorflow_tenon._bench import compare, sides, turns, workloads

PACKAGES = {
    "pytorch": ("torch", "torchvision"),
    "jax": ("jax", "jaxlib"),
    "openvino": ("openvino",),
}

_CANNOT_RUN = {
    # PyTorch quantizes by another scheme, and torchvision warps a whole batch alike.
    "pytorch": {"generate-int8", "embed-int8", "train-augmented"},
    # These call TensorFlow itself.
    "jax": {
        "generate-text",
        "generate-int8",
        "serve-tabular",
        "train-physics-float64",
        "train-graph-network",
        "train-eagerly",
    },
}
_PEERS = {
    "pytorch": sides.Side("PyTorch", "pytorch", {}, requests=f"{__package__}.on_pytorch:Requests"),
    "jax": sides.Side(
        "Keras on JAX",
        "jax",
        {"TENON": "off", "KERAS_BACKEND": "jax"},
        requests=f"{__package__}.on_jax:Requests",
    ),
    "openvino": sides.SIDES["openvino"],
}
TITLES = {peer: side.title for peer, side in _PEERS.items()}
# Keras's count for the LSTM has 101 steps for 100: it calls the cell once to learn a shape.
_TOLERANCES = {"weights": 0, "operations": 0.01}


def _can_run(peer: str, name: str) -> bool:
    if peer == "openvino":
        return name in workloads.WORKLOADS and name.startswith("infer")
    return name not in _CANNOT_RUN[peer]


def sides_for(name: str, folders: dict[str, str]) -> dict[str, sides.Side]:
    """`folders` has the packages of each peer that is wanted."""
    chosen = {side: sides.SIDES[side] for side in ("tenon", *sides.STOCK)}
    chosen["tenon"] = chosen["tenon"]._replace(requests=f"{__package__}.on_tensorflow:Requests")
    for peer, folder in folders.items():
        if _can_run(peer, name):
            chosen[peer] = _PEERS[peer]._replace(folder=folder)
    return chosen


def difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """Says how PyTorch's network differs from Tenon's, in each count that Tenon's side took."""
    for count, value in ours.items():
        if value is not None and not math.isclose(theirs[count], value, rel_tol=_TOLERANCES[count]):
            return f"not the same network: {theirs[count]:,.0f} {count}, and Keras has {value:,.0f}"
    return None


def _version(peer: str, folder: str) -> str | None:
    found = importlib.metadata.distributions(name=PACKAGES[peer][0], path=[folder])
    return next((distribution.version for distribution in found), None)


def run(name: str, folders: dict[str, str], settings: turns.Settings) -> dict[str, Any]:
    """Returns what `tenon bench --json` has for a workload, with the peers as further sides."""
    taking = turns.Turns(name, sides_for(name, folders), settings, lambda: None)
    try:
        taking.load_together()
        result = compare.measure(taking)
        figures = result["sides"]
        for side in {"tenon", "pytorch", "jax"} & set(figures):
            figures[side] |= taking.ask(side, "describe") or {"error": taking.errors[side]}
    finally:
        taking.stop()
    if all("network" in figures.get(side, {}) for side in ("tenon", "pytorch")) and (
        problem := difference(figures["tenon"]["network"], figures["pytorch"]["network"])
    ):
        figures["pytorch"] = {"error": problem}
    for peer in set(folders) & set(figures):
        figures[peer]["version"] = _version(peer, folders[peer])
        if peer != "openvino":  # The others draw random weights of their own.
            figures[peer].pop("agrees", None)
    return result

"""Writes docs/ops.md from the kernels that the installed wheel registers."""

import collections
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf
from absl import app
from tensorflow.python.framework import kernels

from tensorflow_tenon import _core

PAGE = Path("docs/ops.md")
RELEASE_LINE = "The lists are for TensorFlow {}.{}.".format(*tf.__version__.split("."))

_TEMPLATE = """\
# Ops and their routes

An op's *route* is the kind of code that runs it. Only the tuned route uses Tenon's own kernels.
`tools/bazel run //tools/docs:op_table` writes this page from the kernel registry.
{release} `tensorflow_tenon.trace()` shows the routes that a given program takes.

| route | ops | what runs |
|---|---|---|
| [tuned](#tuned) | {counts[0]} | Tenon's kernel for common shapes and types, else the host route. |
| [host](#host) | {counts[1]} | TensorFlow's CPU kernel, run on the `TENON` device. |
| [CPU](#cpu) | {counts[2]} | TensorFlow's CPU kernel, on `CPU:0`. `trace()` does not list it. |
| xla | | A whole `jit_compile=True` function that [stays on XLA](jit.md). |

The lists give an op's route in eager code. [In a graph](fusion.md), Tenon also runs some of the
host ops itself, such as `GatherV2`, `Pack`, `Tile` and reshapes.

A tuned or host op runs on `CPU:0` for [some channels-first layouts](convolutions.md#layouts).
It also does for strings and variants, unless it works on a variable or only passes values on.

## Tuned

{lists[0]}

## Host

{lists[1]}

## CPU

{lists[2]}
"""


def _paragraph(ops: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{op}`" for op in sorted(ops)), 100)


def render() -> str:
    """Returns the page. It lists public ops only: those in `tf.raw_ops`."""
    core = _core.library()
    if core is None:
        raise app.UsageError("Tenon is off, so there are no routes to list.")
    ops = collections.defaultdict(set)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if hasattr(tf.raw_ops, kernel.op):
            ops[kernel.device_type].add(kernel.op)
    on_device = ops[_core.DEVICE_TYPE] | ops["DEFAULT"]
    tuned = on_device & set(_core.text(core, "tenon_tuned_ops").split())
    groups = [tuned, on_device - tuned, ops["CPU"] - on_device]
    return _TEMPLATE.format(
        release=RELEASE_LINE,
        counts=[len(group) for group in groups],
        lists=[_paragraph(group) for group in groups],
    )


def main(argv: list[str]) -> None:
    del argv
    (Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ".")) / PAGE).write_text(render())


if __name__ == "__main__":
    app.run(main)

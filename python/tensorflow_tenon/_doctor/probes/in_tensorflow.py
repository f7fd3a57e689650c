"""Loads libraries into TensorFlow, and tries out what they register."""

import collections
import gc
import itertools
import os
from typing import Any

import numpy as np

from tensorflow_tenon._doctor.probes import channel, kernel_inputs

# Of the largest magnitude in the result. It leaves room for reduced-precision multipliers.
_TOLERANCE = 5e-3


def _kernels() -> collections.Counter[bytes]:
    from tensorflow.python.framework import kernels

    found = kernels.get_all_registered_kernels().kernel
    return collections.Counter(kernel.SerializeToString() for kernel in found)


def _count_ops() -> int:
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session as session

    return len(op_def_pb2.OpList.FromString(session.TF_GetBuffer(session.TF_GetAllOpList())).op)


def _parse(kernels: collections.Counter[bytes]) -> list[Any]:
    from tensorflow.core.framework import kernel_def_pb2

    return [kernel_def_pb2.KernelDef.FromString(text) for text in kernels.elements()]


def _overlap(one: Any, other: Any) -> bool:
    """Whether some node would match both, which TensorFlow refuses to run."""

    def allowed(kernel: Any) -> dict[str, set[Any]]:
        lists = {c.name: c.allowed_values.list for c in kernel.constraint}
        return {name: {*v.type, *v.s, *v.i, *v.b} for name, v in lists.items()}

    a, b = allowed(one), allowed(other)
    return all(a[name] & b[name] for name in a.keys() & b.keys())


def _check_duplicates(old: list[Any], new: list[Any]) -> None:
    def key(kernel: Any) -> tuple[Any, ...]:
        return kernel.op, kernel.device_type, kernel.label, kernel.priority

    rivals = collections.defaultdict(list)
    for kernel in old:
        rivals[key(kernel)].append(kernel)
    clashes = set()
    for kernel in new:
        if any(_overlap(kernel, rival) for rival in rivals[key(kernel)]):
            clashes.add(f"{kernel.op} on {kernel.device_type}")
        rivals[key(kernel)].append(kernel)
    if clashes:
        channel.fault(
            "duplicate-registration",
            'two kernels match one node, which fails with "Multiple OpKernel registrations"',
            sorted(clashes),
            "Register each once, narrow its type constraints, or give one a higher priority.",
        )


def _variable(tf: Any, device: str) -> None:
    fix = (
        "Register AssignVariableOp, ReadVariableOp and AssignAddVariableOp for the device. They "
        "must never write to or free the handle, nor read a device address on the host."
    )
    start = np.arange(16, dtype=np.float32)

    def expect(what: str, expected: np.ndarray) -> None:
        channel.step(f"read a variable on {device}", fix)
        if not np.array_equal(got := variable.numpy(), expected):
            evidence = [f"expected {expected[:4]}..., got {np.ravel(got)[:4]}..."]
            channel.fault("variable", f"a variable on {device} is wrong {what}", evidence, fix)

    try:
        with tf.device(f"/device:{device}"):
            channel.step(f"make a variable on {device}", fix)
            variable = tf.Variable(start)
            expect("once made", start)
            channel.step(f"update a variable on {device}", fix)
            variable.assign(2 * start)
            variable.assign_add(start)
            expect("after assign and assign_add", 3 * start)
            channel.step(f"destroy a variable on {device}", fix)
            variable = None
            gc.collect()
            tf.test.experimental.sync_devices()
    except tf.errors.OpError as error:
        evidence = [error.message.strip().splitlines()[0][:300]]
        return channel.fault("variable", f"a variable does not work on {device}", evidence, fix)
    channel.fact(f"variable on {device}", "made, read, updated and destroyed")


def _difference(got: np.ndarray, expected: np.ndarray) -> str | None:
    if got.shape != expected.shape:
        return f"shape {got.shape}, and on the CPU {expected.shape}"
    got, expected = got.astype(np.complex128), expected.astype(np.complex128)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    wrong = ~np.isclose(got, expected, rtol=0, atol=_TOLERANCE * scale, equal_nan=True)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return f"{got[at].real:.6g} at {list(at)}, and on the CPU {expected[at].real:.6g}"


def _compare(tf: Any, device: str, kernels: list[Any]) -> None:
    def takes_floats(kernel: Any) -> bool:
        types = [c.allowed_values.list.type for c in kernel.constraint if c.name == "T"]
        return not kernel.label and all(tf.float32.as_datatype_enum in t for t in types)

    def run(op: str, arguments: dict[str, Any], place: str) -> list[np.ndarray]:
        with tf.device(f"/device:{place}"):
            return [t.numpy() for t in tf.nest.flatten(getattr(tf.raw_ops, op)(**arguments))]

    compared = 0
    for op in sorted({kernel.op for kernel in kernels if takes_floats(kernel)}):
        if not hasattr(tf.raw_ops, op) or not (arguments := kernel_inputs.for_op(op)):
            continue
        fix = f"Mend the {op} kernel, or do not register it."
        channel.step(f"run {op} on the CPU", channel.REINSTALL)
        try:
            expected = run(op, arguments, "CPU:0")
        except (tf.errors.OpError, TypeError, ValueError):
            continue  # The made-up inputs do not suit it.
        channel.step(f"run {op} on {device}", fix)
        try:
            problems = list(filter(None, map(_difference, run(op, arguments, device), expected)))
        except (tf.errors.UnimplementedError, tf.errors.NotFoundError):
            continue  # A kernel may decline a case.
        except tf.errors.OpError as error:
            problems = [error.message.strip().splitlines()[0][:300]]
        compared += 1
        if problems:
            shapes = [f"{k} {list(v.shape)}" for k, v in arguments.items() if hasattr(v, "shape")]
            cause = f"{op} on {device} differs from the CPU's"
            channel.fault("kernel", cause, [*problems, f"inputs: {', '.join(shapes)}"], fix)
    total = len({kernel.op for kernel in kernels})
    channel.fact(f"ops on {device}", f"{compared} of {total} compared with the CPU's")


def main(*libraries: str) -> None:
    tf = channel.import_bare_tensorflow()
    ops, before, devices = _count_ops(), _kernels(), tf.config.list_physical_devices()
    for kind, _, path in (library.partition("=") for library in libraries):
        fix = "Look at what it does in its static initializers and entry points."
        channel.step(f"load {os.path.basename(path)} into TensorFlow", fix)
        channel.load_plugin(path) if kind == "plugin" else tf.load_library(path)
    new = _parse(_kernels() - before)
    channel.fact("ops registered", str(_count_ops() - ops))
    channel.fact("kernels registered", str(len(new)))
    _check_duplicates(_parse(before), new)

    types = (d.device_type for d in tf.config.list_physical_devices() if d not in devices)
    for device_type, _ in itertools.groupby(types):
        channel.step(f"create the device {device_type}:0", "Look at the plugin's create_device.")
        tf.config.set_soft_device_placement(False)
        tf.config.list_logical_devices()
        _variable(tf, f"{device_type}:0")
        _compare(tf, f"{device_type}:0", [k for k in new if k.device_type == device_type])

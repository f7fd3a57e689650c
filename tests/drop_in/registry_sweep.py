"""What the sweep covers: the device's kernels, the types to try, and the table of ops."""

import collections
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tests.drop_in import op_inputs

TABLE = Path(__file__).with_name("registry_sweep.txt")
PREFERRED = [tf.float32, tf.int32, tf.int64, tf.complex64, tf.float64, tf.bool, tf.quint8]
FURTHER = [tf.bfloat16, tf.complex128, tf.int32, tf.uint8]


def read_table():
    """Returns the heading under which each op stands."""
    table = {}
    for line in TABLE.read_text().splitlines():
        if line.startswith("["):
            heading = line.strip("[]")
        elif not line.startswith("#"):
            table.update({op: heading for op in line.split()})
    return table


def device_kernels():
    found = collections.defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        # Kernels with a label are registered on demand, so what ran earlier decides which exist.
        if (
            kernel.device_type == "TENON"
            and not kernel.label
            and not kernel.op.startswith("_Tenon")
        ):
            found[kernel.op].append(kernel)
    return found


def choose_types(op_kernels):
    """Returns the usual choice of type attributes, then other types for the first attribute."""
    attributes = op_inputs.type_attributes(op_def_registry.get(op_kernels[0].op))
    choices = []
    for first in PREFERRED + FURTHER if attributes else [None]:
        if choices and first not in FURTHER:
            continue
        found = []
        for kernel in op_kernels:
            allowed = {c.name: c.allowed_values.list.type for c in kernel.constraint}
            types = {}
            for attribute in attributes:
                wanted = [first] if not types else [attribute.default_value.type, *PREFERRED]
                wanted = [getattr(dtype, "as_datatype_enum", dtype) for dtype in wanted]
                types[attribute.name] = [
                    (i, t) for i, t in enumerate(wanted) if t in allowed[attribute.name]
                ][:1]
            if all(types.values()):
                found.append([(*best, name) for name, [best] in types.items()])
        if found and (choice := {name: t for _, t, name in min(found)}) not in choices:
            choices.append(choice)
    return choices


def choose_quantized_types(name):
    """Returns the type attributes of two of the op's CPU kernels: the least and greatest."""
    attributes, choices = op_inputs.type_attributes(op_def_registry.get(name)), set()
    for kernel in kernels.get_registered_kernels_for_op(name).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            allowed = {
                a.name: [a.default_value.type or tf.quint8.as_datatype_enum] for a in attributes
            }
            allowed |= {c.name: c.allowed_values.list.type for c in kernel.constraint}
            choices.add(tuple((a.name, allowed[a.name][0]) for a in attributes))
    return [dict(choice) for choice in sorted({min(choices), max(choices)})]

"""Runs every op that the registry has for the device against stock, or names it as not swept."""

import collections
from pathlib import Path

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import kernels, op_def_registry

import tensorflow_tenon
from tests.drop_in import comparison, op_calls, op_inputs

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
        if kernel.device_type == "TENON" and not kernel.op.startswith("_Tenon"):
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


def run_op(name, types, recipe):
    """Returns the outputs, then the variables' values, and checks that no input has changed."""
    op, shapes = op_def_registry.get(name), op_inputs.RECIPES[recipe]
    values = op_inputs.attributes(op, types, len(shapes[0]))
    tensors, variables = op_inputs.inputs(op, values, shapes)
    ordinary = [tensor for tensor in tensors if tensor.dtype != tf.resource]
    if name.startswith("Inplace"):
        del ordinary[0]
    before = [tensor.numpy().tobytes() for tensor in ordinary]
    count = sum(values[a.number_attr] if a.number_attr else 1 for a in op.output_arg)
    flat = tuple(item for pair in values.items() for item in pair)
    outputs = execute.execute(name.encode(), count, tensors, flat, context.context())
    unchanged = before == [tensor.numpy().tobytes() for tensor in ordinary]
    return [*(outputs or []), *variables, np.array(unchanged)]


def run_ops(cases):
    results = []
    for case in cases:
        with tensorflow_tenon.trace() as trace:
            result = comparison.outcome(run_op, *case)
        results.append((result, sorted(trace.routes(case[0]))))
    return results


class RegistryTest(absltest.TestCase):
    def test_no_op_is_unaccounted_for(self):
        self.assertEmpty(set(device_kernels()) - set(read_table()), f"add these to {TABLE.name}")

    def test_called_ops_give_what_stock_gives(self):
        called = [op for op, heading in read_table().items() if heading == "called"]
        comparison.compare(op_calls.call_all, on_device=" ".join(called))

    def test_ops_give_what_stock_gives(self):
        table = read_table()
        cases = [
            (name, types, int(table[name].split()[1]))
            for name, op_kernels in sorted(device_kernels().items())
            if table.get(name, "").startswith("recipe")
            for types in choose_types(op_kernels)
        ]
        futures = [comparison.submit(tenon, run_ops, cases) for tenon in (False, True)]
        stock, tenon = (future.result()[0] for future in futures)
        failures, exercised = [], set()
        for case, (expected, _), (actual, routes) in zip(cases, stock, tenon, strict=True):
            try:
                comparison.assert_same(actual, expected, exact="tuned" not in routes)
            except AssertionError as error:
                failures.append(f"{case}: {' '.join(str(error).split())}")
            if routes and isinstance(actual, list):
                exercised.add(case[0])
        self.assertFalse(failures, "\n".join(failures))
        self.assertEmpty({case[0] for case in cases} - exercised, "never succeeded on the device")

"""Runs every op that the registry has for the device against stock, or names it as not swept."""

import numpy as np
import tensorflow as tf
from absl.testing import absltest
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_registry

import tensorflow_tenon
from tests.drop_in import comparison, op_calls, op_inputs, op_scripts
from tests.drop_in.registry_sweep import TABLE, choose_types, device_kernels, read_table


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
        known = {*read_table(), *" ".join(op_scripts.SCRIPTS).split()}
        self.assertEmpty(set(device_kernels()) - known, f"add these to {TABLE.name}")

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

"""How `tenon profile` accounts for time, on timelines that are made up."""

from unittest import mock

import numpy as np
from absl.testing import absltest

from tensorflow_tenon import _calls
from tensorflow_tenon._calls import Call
from tensorflow_tenon._profile import layers, limits, reasons, steady
from tensorflow_tenon._profile.timeline import Events, Kernel

END = [(1000, 1001)]


def events(*runs):
    """Takes each run as its op, start and end."""
    ops = sorted({op for op, _, _ in runs})
    table = np.array([(ops.index(op), start, end) for op, start, end in runs], np.int64)
    return Events([Kernel(op, op, "host") for op in ops], *table.reshape(-1, 3).T)


class SteadyStateTest(absltest.TestCase):
    def shares(self, *runs, spans=((0, 100),)):
        return (steady.share_out(events(*runs), spans) * 1e9).round(6).tolist()

    def test_waiting_counts_only_while_nothing_works(self):
        runs = ("_Recv", 0, 100), ("MatMul", 10, 90), ("IteratorGetNext", 0, 15)
        self.assertEqual(self.shares(*runs, ("While", 0, 100), ("_Arg", 0, 5)), [10, 80, 10, 0, 0])

    def test_ops_side_by_side_share_the_time(self):
        self.assertEqual(self.shares(("Exp", 0, 60), ("Sin", 40, 80)), [50, 30])

    def test_python_does_not_include_the_ops_that_it_runs(self):
        self.assertEqual(self.shares(("EagerPyFunc", 0, 50), ("Exp", 10, 20)), [40, 10])

    def test_only_the_steady_state_counts(self):
        self.assertEqual(self.shares(("Exp", 0, 60), spans=[(10, 20), (50, 70)]), [20])

    def test_first_calls_and_what_leads_up_to_them_are_set_up(self):
        calls = [
            Call("train", 100, 200, False),
            Call("train", 210, 220, True),
            Call("test", 300, 400, False),
            Call("train", 410, 420, True),
            Call("train", 500, 510, True),
        ]
        self.assertEqual(
            steady.find_steady(events(), calls, END), [(200, 220), (400, 420), (420, 510)]
        )
        self.assertEqual(
            steady.find_steady(events(), calls, [(430, 600), *END]), [(200, 220), (400, 420)]
        )

    def test_a_loop_of_eager_ops_is_steady_but_initializers_are_not(self):
        building = [("RandomUniform", at, at + 9) for at in (0, 10, 20, 30)]
        building.append(("VarHandleOp", 40, 41))
        loop = [("MatMul", at, at + 5) for at in (100, 110, 120)]
        self.assertEqual(steady.find_steady(events(*building), [], END), [])
        self.assertEqual(steady.find_steady(events(*building, *loop), [], END), [(105, 125)])
        # Beside a long step, they are the likes of saving the model.
        calls = [Call("step", 200, 210, False), Call("step", 210, 900, True)]
        busy = events(*loop, ("Conv2D", 210, 900))
        self.assertEqual(steady.find_steady(busy, calls, END), [(210, 900)])

    def test_a_warm_time_leaves_out_calls_that_traced(self):
        times = [(900, False), (800, False), (700, False), (1, True), (3, True)]
        calls = [Call("step", 0, ms * 10**6, is_warm) for ms, is_warm in times]
        self.assertEqual(
            _calls.summarize([*calls, Call("once", 0, 1, False)]),
            {"step": {"count": 5, "ms": 2, "first_ms": 900}},
        )


def kernel(op, inputs, outputs="", **fields):
    usual = dict(route="host", fused="", is_eager=False, calls=2, own_seconds=2, threads="")
    usual |= dict(is_tuned_eagerly=True, is_tuned_in_graphs=True)
    return usual | dict(op=op, inputs=inputs, outputs=outputs) | fields


class ExplanationsTest(absltest.TestCase):
    def test_reasons(self):
        for expected, record in (
            ("xla", kernel("f", "float[2]", route="xla")),
            ("python", kernel("EagerPyFunc", "float[2]", is_tuned_in_graphs=False)),
            ("dtype", kernel("StringUpper", "string[2]", route="cpu", is_tuned_in_graphs=False)),
            ("dtype", kernel("Conv2DBackpropInput", "int32[4], double[3,3,2,2]")),
            ("shape", kernel("Conv2DBackpropInput", "int32[4], float[3,3,2,2]")),
            ("no kernel", kernel("Cumsum", "double[9]", is_tuned_in_graphs=False)),
            ("placement", kernel("MatMul", "float[2,2]", route="cpu")),
            ("eager", kernel("MatMul", "bfloat16[2,2]", is_eager=True)),
            ("eager", kernel("GatherV2", "float[9,2]", is_eager=True, is_tuned_eagerly=False)),
        ):
            self.assertEqual(reasons.explain(record).name, expected, record)

    def test_internal_ops_go_by_the_op_that_they_stand_for(self):
        for op in "_FusedConv2D", "_MklNativeFusedConv2D", "_MklNativeConv2D", "_TenonConv2D":
            self.assertEqual(reasons.plain_op(op), "Conv2D")
        self.assertEqual(reasons.plain_op("_MklNativeFusedBatchNormV3"), "FusedBatchNormV3")

    def test_a_node_goes_by_its_innermost_layer_or_else_its_scope(self):
        with mock.patch.object(_calls, "when_keras_loads"):
            found = layers.Layers()
        found._by_scope = {"net_1": "net", "net_1/dense_1": "net/dense"}
        for node, layer in {
            "StatefulPartitionedCall/gradient_tape/net_1/dense_1/MatMul/MatMul_1": "net/dense",
            "net_1/Add": "net",
            "PartitionedCall_2/while/body/_1/while/encoder/MatMul": "while/encoder",
            "MatMul": "",
        }.items():
            self.assertEqual(found.of_node(node), layer)

    def test_limits(self):
        machine = limits.Machine(threads=2, peak_flops=1e4, bytes_per_second=1e5)
        convolution = 2 * (4 * 4) * (3 * 3 * 5 * 7) / 1e4
        images, filters, result = "float[1,6,6,5]", "float[3,3,5,7]", "float[1,4,4,7]"
        for op, inputs, outputs, limit, share in (
            ("MatMul", "float[30,10], float[30,20]", "float[10,20]", "arithmetic", 1.2),
            ("MatMul", "double[10,30], double[30,20]", "double[10,20]", "arithmetic", 2.4),
            ("Conv2D", f"{images}, {filters}", result, "arithmetic", convolution),
            (
                "Conv2DBackpropInput",
                f"int32[4], {filters}, {result}",
                images,
                "arithmetic",
                convolution,
            ),
            (
                "Conv2DBackpropFilter",
                f"{images}, int32[4], {result}",
                filters,
                "arithmetic",
                convolution,
            ),
            ("AddV2", "half[1000], half[1000]", "half[1000]", "memory", 0.06),
            ("GatherV2", "float[9999,25], int32[10]", "float[10,25]", "memory", 0.0204),
        ):
            found = limits.share_of_limit(kernel(op, inputs, outputs), machine)
            self.assertEqual((found[0], round(found[1], 9)), (limit, share), op)
        for threads, share in ("1", 0.8), ("2", 0.4), ("64", 0.4):
            step = kernel("Einsum", "", "float[2]", multiply_adds="2000", threads=threads)
            self.assertEqual(limits.share_of_limit(step, machine), ("arithmetic", share))
        self.assertIsNone(limits.share_of_limit(kernel("Einsum", "", "float[2]"), machine))

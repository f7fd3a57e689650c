"""Every tuned kernel against stock TensorFlow, and against stock in float64."""

import functools
import platform
from pathlib import Path

import numpy as np
from absl.testing import parameterized

from tests.kernels import kernel_cases, kernel_runs
from tests.support import accuracy, processes


def _instruction_sets():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"neon": set(), "sve": {"sve"}}
    if platform.machine() == "x86_64":
        needs = {"sse2": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512bw", "avx512vl"}}
    return [name for name, wanted in needs.items() if wanted <= flags]


_BEST = _instruction_sets()[-1]


def _tenon(isa=_BEST):
    # An odd number of threads, so that work is cut unevenly. The host route is the reference's.
    return processes.worker(
        TENON="on", TENON_ISA=isa, TF_NUM_INTRAOP_THREADS="3", TF_ENABLE_ONEDNN_OPTS="0"
    )


def _on_tenon(cases, isa=_BEST):
    return _tenon(isa).submit(kernel_runs.run, cases).result()


@functools.cache
def _cases(family):
    return list(kernel_cases.FAMILIES[family](np.random.default_rng(0)))


def _references(cases):
    return [processes.on_stock(run, cases) for run in (kernel_runs.run, kernel_runs.run_in_float64)]


@functools.cache
def _family_references(family):
    return _references(_cases(family))


def _normal(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


class TunedKernelsTest(parameterized.TestCase):
    def assert_like_stock(self, cases, runs, references, times=4):
        for case, run, stock, exact in zip(cases, runs, *references, strict=True):
            message = kernel_runs.describe(*case)
            if isinstance(stock.value, str) or isinstance(run.value, str):
                self.assertEqual(str(run.value), str(stock.value), message)
            else:
                # Terms are of size 1, however little of them is left in a sum.
                scale = 0.0 if case[0] == "Softmax" else 1.0
                # A few ops have no kernel in float64.
                reference = stock if isinstance(exact.value, str) else exact
                accuracy.assert_as_accurate(
                    run.value,
                    stock.value,
                    reference.value,
                    times=times,
                    scale=scale,
                    message=message,
                )

    @parameterized.product(family=list(kernel_cases.FAMILIES), isa=_instruction_sets())
    def test_takes_the_tuned_route_and_is_accurate(self, family, isa):
        cases, references = _cases(family), _family_references(family)
        runs = _on_tenon(cases, isa)
        for case, run in zip(cases, runs, strict=True):
            self.assertEqual((run.routes, run.isa), ({"tuned"}, isa), kernel_runs.describe(*case))
        self.assert_like_stock(cases, runs, references, times=16 if family == "winograd" else 4)

    def test_every_tuned_op_has_cases(self):
        tuned = _tenon().submit(kernel_runs.tuned_ops)
        covered = {op for family in kernel_cases.FAMILIES for op, _ in _cases(family)}
        # These are in tests/graph.
        covered |= {"AssignAddVariableOp", "AssignSubVariableOp", "RandomUniform"}
        covered |= {f"FusedBatchNorm{a}{b}" for a in ("", "Grad") for b in ("", "V2", "V3")}
        self.assertCountEqual([op for op in tuned.result() if not op.startswith("_")], covered)

    @parameterized.parameters(list(kernel_cases.FAMILIES))
    def test_nan_and_infinity_land_where_they_do_on_stock(self, family):
        rng = np.random.default_rng(2)

        def spoil(array):
            array = array.copy()
            if rng.random() < 0.6:
                array.flat[rng.integers(array.size)] = rng.choice([np.nan, np.inf, -np.inf])
            return array

        cases = [
            (op, kernel_runs.map_floats(spoil, arguments)) for op, arguments in _cases(family)[:60]
        ]
        self.assert_like_stock(
            cases, _on_tenon(cases), _references(cases), times=16 if family == "winograd" else 4
        )

    @parameterized.parameters(list(kernel_cases.FAMILIES))
    def test_wrong_and_empty_shapes_end_as_on_stock(self, family):
        rng = np.random.default_rng(3)

        def bend(array):
            axis = rng.integers(array.ndim)
            shorter = np.delete(array, 0, axis)
            return [array, array, shorter, shorter[..., :0], array[None]][rng.integers(5)]

        # Stock's own gradient and pool kernels crash the process on some of these.
        safe = [
            case
            for case in _cases(family)[:45]
            if "Backprop" not in case[0] and "Grad" not in case[0]
        ]
        cases = [(op, kernel_runs.map_floats(bend, arguments)) for op, arguments in safe]
        self.assert_like_stock(
            cases, _on_tenon(cases), _references(cases), times=16 if family == "winograd" else 4
        )

    def test_unusual_cases_go_to_the_host(self):
        window = {"strides": [1] * 4, "padding": "SAME"}
        cases = [
            ("MatMul", {"a": _normal(3, 0), "b": _normal(0, 4)}),
            ("Conv2D", {"input": _normal(1, 5, 5, 4), "filter": _normal(3, 3, 2, 5), **window}),
            ("Einsum", {"inputs": [_normal(3, 3), _normal(3, 4)], "equation": "aa,ab->b"}),
            (
                "Einsum",
                {"inputs": [_normal(1, 3, 4), _normal(2, 4, 5)], "equation": "...ab,...bc->...ac"},
            ),
            (
                "Conv2DBackpropFilter",
                {
                    "input": _normal(1, 5, 5, 4),
                    "filter_sizes": [3, 3, 4, 2],
                    "out_backprop": _normal(1, 4, 5, 2),
                    **window,
                },
            ),
        ]
        for case, run, stock in zip(
            cases, _on_tenon(cases), processes.on_stock(kernel_runs.run, cases), strict=True
        ):
            self.assertEqual(run.routes, {"host"}, kernel_runs.describe(*case))
            np.testing.assert_array_equal(run.value, stock.value)

    def test_random_streams_are_stocks_to_the_bit(self):
        op, arguments = _cases("random_uniform")[-1]
        carries = {**arguments, "counter": np.uint64([2**64 - 9, 5])}
        cases = [*_cases("random_uniform"), (op, carries)]
        stock = processes.on_stock(kernel_runs.run, cases)
        for run, expected in zip(_on_tenon(cases), stock, strict=True):
            np.testing.assert_array_equal(run.value, expected.value, strict=True)

    def test_a_run_repeats_exactly(self):
        cases = _cases("matmul")[-20:] + _cases("conv2d")[-6:]
        for first, second in zip(_on_tenon(cases), _on_tenon(cases), strict=True):
            np.testing.assert_array_equal(first.value, second.value)

    def test_unaligned_slices(self):
        _tenon().submit(_multiply_slices).result()


def _multiply_slices():
    import tensorflow as tf

    import tensorflow_tenon

    a, b = _normal(3, 5, 7), _normal(3, 7, 19)
    with tensorflow_tenon.trace() as trace:
        products = [tf.matmul(x, y) for x, y in zip(tf.unstack(a), tf.identity(b), strict=True)]
    assert trace.routes("MatMul") == {"tuned"}
    np.testing.assert_allclose(products, np.float64(a) @ b, atol=1e-5)

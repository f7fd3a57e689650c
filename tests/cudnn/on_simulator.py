"""What only the simulator can show: how the op uses cuDNN, and what it does when cuDNN fails."""

import ctypes
import itertools
import threading

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized

from tensorflow_tenon import cudnn
from tests.cudnn import on_any_gpu, simulation
from tests.cudnn.on_any_gpu import CASES, Case, draw

PASSES = ["Forward", "BackwardData", "BackwardFilter"]
DESCRIPTORS = ["TensorDescriptor", "FilterDescriptor", "ConvolutionDescriptor"]
RATINGS = [f"cudnnGetConvolution{name}Algorithm_v7" for name in PASSES]
CALLS = [
    "cudnnSetStream",
    *[f"cudnnCreate{name}" for name in DESCRIPTORS],
    "cudnnSetTensor4dDescriptorEx",
    "cudnnSetFilter4dDescriptor",
    "cudnnSetConvolution2dDescriptor",
    "cudnnSetConvolutionMathType",
    "cudnnGetConvolution2dForwardOutputDim",
    "cudnnSetTensor",
    "cudnnTransformTensor",
    *RATINGS,
    *[f"cudnnGetConvolution{name}WorkspaceSize" for name in PASSES],
    *[f"cudnnConvolution{name}" for name in PASSES],
]
# In the simulator's order. The first's gradients are not deterministic; the last needs no memory.
ALGORITHMS = ["algorithm_0", "algorithm_1", "algorithm_2"]
MORE_THAN_THE_GPU = 2**40

simulation.install_cudnn()
_widths = itertools.count(20, 2)


def new_case():
    """Returns one with uneven padding, whose algorithms are not cached."""
    return Case((1, 2, next(_widths), 2), (3, 3, 2, 2), 2, "SAME")


class AgreementTest(on_any_gpu.AgreementTest):
    other_ops_device = "CPU:0"  # TensorFlow's own GPU kernels would need CUDA.


class BadInputTest(on_any_gpu.BadInputTest):
    pass


class StreamTest(on_any_gpu.GpuTestCase):
    def test_the_op_only_queues_its_work(self):
        case = Case(*CASES["uneven"])
        with tf.device("GPU:0"):
            tensors = [tf.constant(array) for array in case.arrays]
            tensors[-1].numpy()
            simulation.simulator().simulator_hold(0)
            # An op that waits would otherwise hang the test, not fail it.
            watchdog = threading.Timer(60, simulation.simulator().simulator_release)
            watchdog.start()
            try:
                with simulation.counting("computed", "waits", "cudnnSetStream") as counts:
                    results = case.ours(*tensors)
            finally:
                watchdog.cancel()
                simulation.simulator().simulator_release()
        self.assertEqual(counts, {"computed": 0, "waits": 0, "cudnnSetStream": 3})
        self.assertEqual(simulation.get("descriptors"), 0)
        self.assert_right(case, [result.numpy() for result in results])

    def test_each_gpu_has_one_handle(self):
        case = Case(*CASES["even"])
        for gpu in [0, 1, 0, 1]:
            self.assert_right(case, case.run(gpu=gpu))
        self.assertEqual(simulation.get("handles"), 2)


class AlgorithmTest(on_any_gpu.GpuTestCase):
    def algorithms(self, case):
        """Returns how often each was used for the convolution and its gradients."""
        with simulation.counting(*ALGORITHMS) as counts:
            self.assert_right(case, case.run())
        return list(counts.values())

    def test_tensor_float_32_follows_the_setting(self):
        case = Case(*CASES["even"])
        self.assert_right(case, case.run())
        with on_any_gpu.tensor_float_32(True):
            self.assertGreater(case.error(case.run()), 1e-4)
        self.assert_right(case, case.run())

    def test_determinism_follows_the_setting(self):
        case = new_case()
        self.assertEqual(self.algorithms(case), [3, 0, 0])
        self.assertFalse(np.array_equal(case.run()[2], case.run()[2]))
        with on_any_gpu.determinism():
            self.assertEqual(self.algorithms(case), [1, 2, 0])
        self.assertEqual(self.algorithms(case), [3, 0, 0])

    def test_no_deterministic_algorithm(self):
        case = new_case()
        with (
            simulation.setting(no_determinism=1),
            on_any_gpu.determinism(),
            self.assertRaisesRegex(tf.errors.UnimplementedError, "no deterministic algorithm"),
        ):
            case.run()

    def test_short_of_memory_it_takes_the_next_algorithm(self):
        with simulation.setting(workspace_0=MORE_THAN_THE_GPU):
            self.assertEqual(self.algorithms(new_case()), [0, 3, 0])
            with simulation.setting(workspace_1=MORE_THAN_THE_GPU):
                self.assertEqual(self.algorithms(new_case()), [0, 0, 3])

    def test_no_workspace_fits(self):
        sizes = {f"workspace_{number}": MORE_THAN_THE_GPU for number in range(3)}
        with (
            simulation.setting(**sizes),
            self.assertRaisesRegex(tf.errors.ResourceExhaustedError, f"workspace of {2**40} bytes"),
        ):
            new_case().run()

    def test_under_determinism_memory_does_not_choose(self):
        case = new_case()
        with (
            simulation.setting(workspace_0=MORE_THAN_THE_GPU),
            on_any_gpu.determinism(),
            self.assertRaisesRegex(tf.errors.ResourceExhaustedError, "workspace"),
        ):
            case.run()

    def test_algorithms_are_rated_once_for_each_shape_and_math(self):
        case = new_case()
        for enabled, expected in [(False, 1), (False, 0), (True, 1), (False, 0), (True, 0)]:
            with on_any_gpu.tensor_float_32(enabled), simulation.counting(*RATINGS) as counts:
                case.run()
            self.assertEqual(list(counts.values()), [expected] * 3)

    def test_the_cache_keeps_the_1024_shapes_last_used(self):
        filters = np.ones((1, 1, 1, 1), np.float32)

        def rated(*widths):
            with simulation.counting(RATINGS[0]) as counts:
                for width in widths:
                    cudnn.conv2d(np.ones((1, 1, width, 1), np.float32), filters, 2000, "VALID")
            return counts[RATINGS[0]]

        self.assertEqual(rated(*range(1, 1025)), 1024)
        self.assertEqual(rated(1), 0)
        self.assertEqual(rated(1025), 1)
        self.assertEqual(rated(1, 3), 0)
        self.assertEqual(rated(2), 1)


class FailureTest(on_any_gpu.GpuTestCase):
    @pytest.fixture(autouse=True)
    def _capture(self, capfd):
        self.capfd = capfd

    @parameterized.parameters(CALLS)
    def test_each_call_is_named_and_leaks_nothing(self, call):
        with simulation.counting(call) as counts:
            new_case().run()
        self.assertGreater(counts[call], 0)
        for skip in range(counts[call]):
            case = new_case()
            simulation.inject(call, 4000, skip)
            with self.assertRaisesRegex(tf.errors.InternalError, f"{call} failed with .*_4000"):
                case.run()
            self.assertEqual(simulation.get("descriptors"), 0)
            self.assert_right(case, case.run())

    @parameterized.parameters(DESCRIPTORS)
    def test_a_failure_to_destroy_is_logged(self, name):
        case = Case(*CASES["even"])
        simulation.inject(f"cudnnDestroy{name}", 4000)
        self.assert_right(case, case.run())
        self.assertIn(f"tenon: cudnnDestroy{name} failed", self.capfd.readouterr().err)

    @parameterized.parameters(
        (1008, tf.errors.FailedPreconditionError, ""),
        (2000, tf.errors.InternalError, ""),
        (3007, tf.errors.UnimplementedError, ""),
        (4003, tf.errors.ResourceExhaustedError, ""),
        (4004, tf.errors.ResourceExhaustedError, ""),
        (5003, tf.errors.InternalError, ".*TENON_CUDNN_SYNC=1"),
    )
    def test_kinds_of_error(self, result, error, advice):
        simulation.inject("cudnnConvolutionForward", result)
        with self.assertRaisesRegex(error, f"cudnnConvolutionForward failed .*_{result}{advice}"):
            cudnn.conv2d(*draw((1, 2, 2, 1), (1, 1, 1, 1)), 1, "SAME")

    def test_a_short_workspace_comes_with_cudnns_own_message(self):
        case = new_case()
        case.run()
        with (
            simulation.setting(workspace_0=1),
            self.assertRaisesRegex(tf.errors.InternalError, "Forward failed .*: short workspace"),
        ):
            case.run()

    def test_another_output_shape_queues_nothing(self):
        with (
            simulation.counting("cudnnConvolutionForward") as counts,
            simulation.setting(further_rows=1),
            self.assertRaisesRegex(tf.errors.InternalError, "OutputDim disagrees"),
        ):
            new_case().run()
        self.assertEqual(counts, {"cudnnConvolutionForward": 0})


class SimulatorTest(on_any_gpu.GpuTestCase):
    """The tests above mean something only if the simulator refuses what is wrong."""

    def setUp(self):
        super().setUp()
        self.library = simulation.simulator()
        self.handle = ctypes.c_void_p()
        self.library.cudnnCreate(ctypes.byref(self.handle))
        self.addCleanup(self.library.simulator_set, b"handles", simulation.get("handles") - 1)

    def assert_refused(self, result, complaint):
        message = ctypes.create_string_buffer(200)
        self.library.cudnnGetLastErrorString(message, ctypes.c_size_t(len(message)))
        self.assertEqual((result, message.value.decode()), (2000, complaint))

    def test_refuses_the_default_stream(self):
        result = self.library.cudnnSetStream(self.handle, None)
        self.assert_refused(result, "wrong stream: not a compute stream")

    def test_refuses_a_bad_descriptor_and_an_unbound_handle(self):
        descriptor, zero = ctypes.c_void_p(), ctypes.c_float()

        def fill():
            return self.library.cudnnSetTensor(self.handle, descriptor, None, ctypes.byref(zero))

        self.library.cudnnCreateTensorDescriptor(ctypes.byref(descriptor))
        self.assert_refused(fill(), "bad descriptor")
        self.library.cudnnSetTensor4dDescriptorEx(descriptor, 0, *[1] * 8)
        self.assert_refused(fill(), "wrong stream: none was set")
        self.library.cudnnDestroyTensorDescriptor(descriptor)
        self.assert_refused(fill(), "bad descriptor")

"""The wheel's cuDNN op without a GPU, and on the simulated one."""

import ctypes.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import tensorflow_tenon
from tests.cudnn import simulation
from tests.support import processes

ONES = np.ones((1, 1, 1, 1), np.float32)

_PRELUDE = """
import os
import numpy as np
import tensorflow as tf
from tensorflow_tenon import cudnn
from tests.cudnn import simulation

def on(gpu):
    with tf.device(f"GPU:{gpu}"):
        x = tf.constant(np.full((1, 1, 1, 1), 3, np.float32))
        x.numpy()
        return x

def attempt(x):
    try:
        with tf.device(x.device), simulation.counting("waits", "computed") as counts:
            y = cudnn.conv2d(x, x, 1, "SAME")
        print(y.numpy().item(), counts, flush=True)
    except tf.errors.OpError as error:
        print(type(error).__name__, *error.message.split(), flush=True)
"""


class ArgumentsTest(parameterized.TestCase):
    @parameterized.parameters(
        ({"x": ONES.astype(np.float64)}, TypeError, "x must be float32, but is float64"),
        ({"filters": ONES.astype(np.int32)}, TypeError, "filters must be float32, but is int32"),
        ({"strides": 1.5}, TypeError, "strides must be integers"),
        ({"strides": None}, TypeError, "strides must be integers"),
        ({"strides": 0}, ValueError, "strides must be"),
        ({"strides": 2**31}, ValueError, "strides must be"),
        ({"strides": [1, 1, 1]}, ValueError, "strides must be"),
        ({"strides": [2, 1, 1, 1]}, ValueError, "strides must be"),
        ({"padding": "same"}, ValueError, "padding must be"),
        ({"padding": [[0, 0]] * 4}, ValueError, "padding must be"),
    )
    def test_bad_argument(self, change, error, message):
        arguments = {"x": ONES, "filters": ONES, "strides": 1, "padding": "SAME"} | change
        with self.assertRaisesRegex(error, message):
            tensorflow_tenon.cudnn.conv2d(**arguments)

    def test_without_a_gpu(self):
        if tf.config.list_physical_devices("GPU"):
            self.skipTest("there is a GPU")
        conv2d = tensorflow_tenon.cudnn.conv2d
        for function in (conv2d, tf.function(conv2d)):
            with self.assertRaisesRegex(tf.errors.FailedPreconditionError, "needs an NVIDIA GPU"):
                function(ONES, ONES, 1, "SAME")


class SimulatedTest(absltest.TestCase):
    def settings(self, **options):
        return simulation.settings(self.enter_context(tempfile.TemporaryDirectory()), **options)

    def attempts(self, *statements, **variables):
        # A stream that has failed would make TensorFlow's shutdown fail too.
        code = "\n".join([_PRELUDE, *statements, "os._exit(0)"])
        return processes.run_python(code, **variables).stdout.splitlines()

    def test_the_whole_kernel(self):
        tests = Path(__file__).with_name("on_simulator.py")
        variables = os.environ | self.settings() | {"PYTEST_ADDOPTS": "", "TENON_CUDNN_SYNC": ""}
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", tests]
        subprocess.run(command, env=variables, check=True)

    def test_sync_blames_the_op_that_failed(self):
        sound, earlier, this = self.attempts(
            "simulation.install_cudnn(); first, second = on(0), on(1)",
            "attempt(first)",
            "simulation.simulator().simulator_fault(0); attempt(first)",
            "with simulation.setting(illegal_access=1): attempt(second)",
            **self.settings(),
            TENON_CUDNN_SYNC="1",
        )
        self.assertEqual(sound, "9.0 {'waits': 2, 'computed': 1}")
        self.assertRegex(
            earlier, "^InternalError .*an earlier op failed.*another op.*illegal access"
        )
        self.assertRegex(this, "^InternalError .*this op failed.*illegal access")

    @absltest.skipIf(ctypes.util.find_library("cudnn"), "the system has a cuDNN")
    def test_cudnn_is_opened_at_first_use(self):
        missing, old, no_handle, sound = self.attempts(
            "x = on(0); attempt(x)",
            "simulation.install_cudnn()",
            "with simulation.setting(version=8907): attempt(x)",
            "simulation.inject('cudnnCreate', 1001); attempt(x)",
            "attempt(x)",
            **self.settings(),
        )
        needs = "^FailedPreconditionError .*needs cuDNN 9: libcudnn.so.9"
        self.assertRegex(missing, f"{needs}: cannot open")
        self.assertRegex(old, f"{needs} reports version 8907")
        self.assertRegex(no_handle, "^FailedPreconditionError .*cudnnCreate failed")
        self.assertStartsWith(sound, "9.0")

    def test_a_gpu_without_a_cuda_stream_is_refused(self):
        [line] = self.attempts(
            "simulation.install_cudnn(); attempt(on(0))", **self.settings(cuda_stream=False)
        )
        self.assertRegex(line, "^FailedPreconditionError .*this device has no CUDA stream")

"""Runs the op on a real GPU, in the Python that GPU_PYTHON names.

That Python needs pytest and a TensorFlow that sees the GPU. It borrows this environment's Tenon.
"""

import os
import subprocess
from pathlib import Path

from absl.testing import absltest, parameterized

import tensorflow_tenon

ROOT = Path(__file__).absolute().parents[2]


class GpuTest(parameterized.TestCase):
    @parameterized.parameters("0", "1")
    def test_agrees_with_stock(self, sync):
        if "GPU_PYTHON" not in os.environ:
            self.assertNotIn("TEST_SRCDIR", os.environ.keys(), "pass --test_env=GPU_PYTHON=PATH")
            raise absltest.SkipTest("GPU_PYTHON is not set")
        packages = Path(tensorflow_tenon.__file__).parents[1]
        variables = {"PYTHONPATH": f"{ROOT}{os.pathsep}{packages}", "TENON_CUDNN_SYNC": sync}
        command = ["-m", "pytest", "-p", "no:cacheprovider", "tests/cudnn/on_any_gpu.py"]
        subprocess.run(
            [os.environ["GPU_PYTHON"], *command], cwd=ROOT, env=os.environ | variables, check=True
        )

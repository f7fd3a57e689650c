"""Runs the example of diffusion on the sphere."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from absl.testing import absltest

EXAMPLE = Path(__file__).parents[2] / "examples/sphere_diffusion/learn_diffusion.py"


class ExampleTest(absltest.TestCase):
    def test_recovers_the_constant_and_plots(self):
        image = pytest.importorskip("matplotlib.image")
        picture = Path(self.enter_context(tempfile.TemporaryDirectory()), "sphere.png")
        command = [sys.executable, EXAMPLE, "--constant=0.035", f"--plot={picture}"]
        output = subprocess.check_output(command, text=True)
        self.assertAlmostEqual(float(re.search(r"learned (\S+)", output)[1]), 0.035, delta=5e-4)
        red, _, blue, _ = image.imread(picture).T
        before = slice(len(red) // 4)
        self.assertGreater((red - blue)[before].max(), 0.3)
        self.assertGreater((blue - red)[before].max(), 0.3)

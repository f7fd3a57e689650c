"""An author's whole way: `tenon new` from the wheel, then tests, a release and `pip install .`."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from absl.testing import absltest

from tests.new.commands import tenon_new
from tests.release import runfiles


@runfiles.needs_bazel
class _ProjectCase(absltest.TestCase):
    def start(self, kind, name):
        # Not under TEST_TMPDIR, which lies in this build's own output.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.project = self.folder / name
        self.assertEqual(tenon_new(kind, self.project).returncode, 0)
        self.variables = {
            "PATH": f"{Path(sys.executable).resolve().parent}:{os.defpath}",
            "HOME": str(self.folder),
            "TENON_CACHE": str(runfiles.prefix("toolchain").parent),
        }
        self.addCleanup(self.run_in_project, "tools/bazel", "clean", "--expunge")

    def run_in_project(self, *command, status=0):
        result = subprocess.run(
            command,
            cwd=self.project,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def release(self):
        """Returns the libraries in the wheels, which are the same for both architectures."""
        self.run_in_project("tools/bazel", "run", "//tools/release", "--", "--out", "dist")
        libraries = []
        for architecture in "x86_64", "aarch64":
            (wheel,) = self.project.glob(f"dist/*-py3-none-manylinux2014_{architecture}.whl")
            with zipfile.ZipFile(wheel) as archive:
                libraries.append([name for name in archive.namelist() if name.endswith(".so")])
        self.assertEqual(*libraries)
        return libraries[0]

    def install(self, release, what):
        """Returns the Python of an environment that has TensorFlow and `what`, but no Tenon."""
        pinned, folder = runfiles.prefix(f"tensorflow-{release}-x86_64"), self.folder / release
        self.run_in_project(pinned / "bin/python", "-m", "venv", folder)
        (site_packages,) = folder.glob("lib/python3.??/site-packages")
        (theirs,) = pinned.glob("lib/python3.??/site-packages")
        (site_packages / "pinned.pth").write_text(f"{theirs}\n")
        self.run_in_project(folder / "bin/pip", "install", "--no-index", what)
        return folder / "bin/python"


class OpProjectTest(_ProjectCase):
    def test_from_new_to_installed(self):
        self.start("op", "fast-sums")
        output = self.run_in_project("tools/bazel", "test", "//...")
        self.assertRegex(output, r"checked_test +PASSED[\s\S]*python_test +PASSED")
        self.assertEqual(
            self.release(), [f"fast_sums/lib/{r}/libfast_sums_ops.so" for r in ("2.21", "2.22")]
        )
        python = self.install("2.21", ".")
        self.run_in_project(python, "-m", "pytest", "tests")
        code = "import tensorflow as tf; tf.__version__ = '2.99.0'; import fast_sums"
        self.assertIn(
            "does not support TensorFlow 2.99.0; install one of these releases: 2.21 2.22",
            self.run_in_project(python, "-c", code, status=1),
        )

        # A write past the end changes no result, so only the checked test can find it.
        source = self.project / "src/soft_clip.cc"
        loop = "    for (int64_t i = 0;"
        source.write_text(source.read_text().replace(loop, f"if (y.size() == 10) y(10) = 0;{loop}"))
        output = self.run_in_project("tools/bazel", "test", "//:checked_test", status=3)
        self.assertIn("write past the end of output 0", output)


class DeviceProjectTest(_ProjectCase):
    def test_from_new_to_installed(self):
        self.start("device", "my_chip")
        output = self.run_in_project("tools/bazel", "test", "//...")
        self.assertIn("3 tests pass", output)
        self.assertEqual(
            self.release(),
            ["my_chip/lib/2.22/libmy_chip_core.so", "tensorflow-plugins/libmy_chip_loader.so"],
        )
        code = "import tensorflow as tf; print(tf.config.list_physical_devices()[-1].device_type)"
        output = self.run_in_project(self.install("2.22", "."), "-c", code)
        self.assertEndsWith(output, "MY_CHIP\n")
        (wheel,) = self.project.glob("dist/*_x86_64.whl")
        output = self.run_in_project(self.install("2.21", wheel), "-c", code)
        self.assertRegex(
            output, "my_chip: off: .* not supported; install one of these releases: 2.22"
        )
        self.assertEndsWith(output, "CPU\n")


if __name__ == "__main__":
    absltest.main()

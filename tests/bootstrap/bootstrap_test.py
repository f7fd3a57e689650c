"""The bootstrap, with nothing downloaded."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from absl.testing import absltest, parameterized

from tools.bootstrap import cache, install, main, pins

# Installs half of an environment through the real entry point, and then waits for a line.
SLOW_INSTALL = """
import signal, sys
from tools.bootstrap import install, main

def fill(folder):
    folder.mkdir()
    (folder / "half").touch()
    print("started", flush=True)
    if "--in-a-child" in sys.argv:
        install._run("sh", "-c", "echo reading; read line")
    else:
        sys.stdin.readline()

signal.signal(signal.SIGINT, signal.default_int_handler)
install._install_installer = fill
main.main(["--prefix", "installer"])
"""


class InNewCache(parameterized.TestCase):
    def setUp(self):
        self.cache = Path(self.enter_context(tempfile.TemporaryDirectory()), "cache")
        self.enter_context(mock.patch.dict(os.environ, TENON_CACHE=str(self.cache)))


class RefusalTest(InNewCache):
    def assert_refused(self, message, name="installer"):
        with self.assertRaisesRegex(SystemExit, f"^tools/bazel: .*{message}"):
            main.main(["--prefix", name])
        self.assertFalse(cache.root().exists())

    @parameterized.parameters(
        ("platform.machine", "aarch64", "needs Linux on x86_64, and this is Linux on aarch64"),
        ("platform.system", "Darwin", "this is Darwin on x86_64"),
        ("platform.libc_ver", ("glibc", "2.9"), "glibc 2.28 or newer.*has glibc 2.9"),
        ("platform.libc_ver", ("", ""), "another C library"),
        ("shutil.which", None, "needs bash"),
    )
    def test_unsupported_host(self, function, answer, message):
        with mock.patch(function, return_value=answer):
            self.assert_refused(message)

    def test_cache_with_a_space(self):
        os.environ["TENON_CACHE"] += " two"
        self.assert_refused("set TENON_CACHE")

    def test_unknown_environment(self):
        self.assert_refused("no environment is named 'gcc'; there are: bazel, ", "gcc")

    def test_old_python(self):
        code = "import runpy, sys; sys.version_info = (3, 9); runpy.run_path('tools/bazel')"
        result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        self.assertEqual(result.returncode, 1)
        self.assertStartsWith(result.stderr, "tools/bazel: needs Python 3.10 or newer")


class InterruptionTest(InNewCache):
    def start(self, *flags):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-c", SLOW_INSTALL, *flags]
        return self.enter_context(subprocess.Popen(command, text=True, **pipes))

    @parameterized.parameters(signal.SIGINT, signal.SIGKILL)
    def test_half_an_installation_is_made_again(self, interrupt):
        process = self.start()
        self.assertEqual(process.stdout.readline(), "started\n")
        process.send_signal(interrupt)
        process.wait()
        if interrupt == signal.SIGINT:
            self.assertEqual(process.returncode, 130)
            self.assertEndsWith(process.stderr.read(), "run the command again to resume\n")
        self.assertNotEmpty(list(self.cache.glob("*/half")))

        with mock.patch.object(install, "_install_installer", side_effect=Path.mkdir) as fill:
            folder = install.environment("installer")
            self.assertEqual(install.environment("installer"), folder)
        fill.assert_called_once()
        self.assertFalse((folder / "half").exists())

    def test_a_second_process_waits_and_installs_nothing(self):
        first = self.start()
        self.assertEqual(first.stdout.readline(), "started\n")
        second = self.start()
        self.assertIn("waiting for another process", second.stderr.readline())
        folder, _ = first.communicate("\n")
        self.assertEqual(second.communicate()[0], folder)
        self.assertEqual((first.returncode, second.returncode), (0, 0))

    def test_the_next_run_waits_for_an_installer_that_outlives_its_parent(self):
        first = self.start("--in-a-child")
        self.assertIn("installing", first.stderr.readline())
        self.assertEqual(first.stderr.readline(), "reading\n")
        first.kill()
        first.wait()
        second = self.start()
        self.assertIn("waiting for another process", second.stderr.readline())
        first.stdin.close()
        self.assertStartsWith(second.communicate("\n")[0], "started\n")
        self.assertEqual(second.returncode, 0)


class PinsTest(parameterized.TestCase):
    def test_every_lock_file_belongs_to_an_environment(self):
        names = [path.stem for path in pins.lock_file("bazel").parent.iterdir()]
        self.assertCountEqual(names, [*pins.CONDA, *pins.PYPI])

    # These forms leave no room for a download address, so any mirror can serve the pins.
    @parameterized.parameters(*pins.CONDA)
    def test_conda_pins_are_files_and_hashes(self, name):
        lines = pins.lock_file(name).read_text().splitlines()
        for line in lines:
            self.assertRegex(
                line, r"^(linux-\w+|noarch)/[\w.+!-]+ [0-9a-f]{64} (python|generic|-)$"
            )
        pinned = [line.split()[0].split("/")[1].rsplit("-", 2)[0] for line in lines]
        self.assertContainsSubset([wanted.split()[0] for wanted in pins.CONDA[name]], pinned)

    @parameterized.parameters(*pins.PYPI)
    def test_pypi_pins_are_versions_and_hashes(self, name):
        lines = pins.lock_file(name).read_text().replace("\\\n", "").splitlines()
        for line in lines:
            self.assertRegex(line, r"^[\w.-]+==[\w.]+( +--hash=sha256:[0-9a-f]{64})+$")
        wanted = [re.split("[=<>]", line)[0].replace("_", "-") for line in pins.PYPI[name]]
        self.assertContainsSubset(wanted, [line.split("==")[0] for line in lines])


if __name__ == "__main__":
    absltest.main()

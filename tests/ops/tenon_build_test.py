"""The `tenon` command, `tenon build`, and the page that teaches it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from absl.testing import parameterized

PAGE = Path(__file__).parents[2] / "docs/writing-an-op.md"
SCRIPTS = Path(sys.executable).parent


class CommandTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def shell(self, script, **variables):
        path = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        return subprocess.run(
            ["/bin/sh", "-ec", script],
            cwd=self.folder,
            env=os.environ | {"PATH": path} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def require_compiler(self):
        if not any(map(shutil.which, ["clang++", "c++", "g++"])):
            self.skipTest("there is no C++ compiler on the PATH")

    def test_the_page_gives_a_tested_op(self):
        self.require_compiler()
        page = PAGE.read_text()
        for name, text in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", page, re.M | re.S):
            (self.folder / name).write_text(text)
        result = self.shell("".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)))
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, r"OK \] SoftClipTest.test_values_on_the_device")

    def test_a_missing_symbol_fails_the_build_and_flags_reach_the_compiler(self):
        self.require_compiler()
        (self.folder / "a.cc").write_text("int NAME(); int value = NAME();")
        result = self.shell("tenon build a.cc -o a.so -- -DNAME=Nowhere")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "undefined.*Nowhere")
        self.assertFalse((self.folder / "a.so").exists())

    @parameterized.parameters(
        ("tenon", 2, "usage: tenon COMMAND"),
        ("tenon --help", 0, "build +Compile"),
        ("tenon --version", 0, r"^\d+\.\d+\.\d+"),
        ("tenon bild", 2, "no command 'bild'"),
        ("tenon build --help", 0, "--output"),
        ("tenon build --fast", 2, "Unknown command line flag 'fast'"),
        ("tenon build a.cc", 2, "with -o"),
        ("tenon build b.cc -o b.so", 1, "no file b.cc"),
        ("tenon build a.cc -o ./a.cc", 1, "would overwrite a.cc"),
        ("CXX=nothing++ tenon build a.cc -o a.so", 1, r"CXX names nothing\+\+"),
        ("CXX= PATH=. $(command -v tenon) build a.cc -o a.so", 1, r"no C\+\+ compiler"),
        ("CXX='env cc' tenon build a.cc -o a.so --dry_run", 0, r"^env cc -std=c\+\+17 .* a.so$"),
    )
    def test_answers(self, command, status, message):
        (self.folder / "a.cc").touch()
        result = self.shell(command)
        self.assertRegex(result.stdout, message)
        self.assertEqual(result.returncode, status)

    def test_runs_beside_a_tensorflow_that_cannot_be_imported(self):
        (self.folder / "a.cc").touch()
        (self.folder / "tensorflow.py").write_text("raise SystemExit(99)")
        self.assertEqual(self.shell("tenon --help", PYTHONPATH=".").returncode, 0)
        result = self.shell("tenon build a.cc -o a.so", PYTHONPATH=".")
        self.assertEqual(result.returncode, 1)
        self.assertIn("has no C++ headers", result.stdout)

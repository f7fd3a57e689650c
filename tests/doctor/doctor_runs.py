"""Runs the doctor, and builds small libraries for it to examine."""

import importlib.util
import json
import os
import platform
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from absl.testing import parameterized

ROOT = Path(__file__).absolute().parents[2]
TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
FRAMEWORK = [f"-L{TENSORFLOW}", "-l:libtensorflow_framework.so.2"]


def built(path):
    """Returns a file that Bazel provides, or skips the test."""
    if not (ROOT / path).exists():
        assert "TEST_SRCDIR" not in os.environ, f"{path} is missing from the test's data"
        raise unittest.SkipTest(f"needs {path}: run this test with tools/bazel")
    return ROOT / path


def command(*arguments, **variables):
    return subprocess.run(
        [sys.executable, "-m", "tensorflow_tenon._cli", "doctor", *map(str, arguments)],
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"} | variables,
        capture_output=True,
        text=True,
        timeout=800,
    )


def doctor(*arguments, **variables):
    """Returns the one report, having checked that the exit status agrees with it."""
    result = command("--json", *arguments, **variables)
    assert result.stdout, result.stderr
    answer = json.loads(result.stdout)
    (report,) = answer["reports"]
    faulty = any(finding["severity"] == "fault" for finding in report["findings"])
    assert (result.returncode, answer["healthy"]) == (faulty, not faulty), result
    return report


class DoctorTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def compile(self, name, source, *flags, architecture=None):
        prefix = built("../toolchain/prefix").read_text().strip()
        triple = f"{architecture or platform.machine()}-conda-linux-gnu"
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(
            [
                *(f"{prefix}/bin/clang-22", "--no-default-config", f"--target={triple}", "-w"),
                f"--gcc-install-dir={prefix}/lib/gcc/{triple}/14.3.0",
                *(f"--sysroot={prefix}/{triple}/sysroot", "-fuse-ld=lld", "-shared", "-fPIC"),
                *("-std=c++17", "-DNDEBUG", "-O1", "-isystem", TENSORFLOW / "include", "-L."),
                *("-xc++", "-", "-xnone", *flags, "-o", name),
            ],
            input=source,
            text=True,
            cwd=self.folder,
            check=True,
        )
        return self.folder / name

    def assert_finds(self, report, *expected):
        """Each of `expected` is a finding's code, then patterns for its cause and evidence."""
        findings = report["findings"]
        self.assertCountEqual([f["code"] for f in findings], [e[0] for e in expected], findings)
        for code, *patterns in expected:
            texts = ["\n".join([f["cause"], *f["evidence"]]) for f in findings if f["code"] == code]
            for pattern in patterns:
                self.assertRegex("\n".join(texts), pattern)
        self.assertTrue(all(finding["fix"] for finding in findings))

"""Runs the doctor, and builds small libraries for it to examine."""

import importlib.util
import json
import os
import platform
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

from absl.testing import parameterized

from tensorflow_tenon._doctor import files

ROOT = Path(__file__).absolute().parents[2]
TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
FRAMEWORK = [f"-L{TENSORFLOW}", "-l:libtensorflow_framework.so.2"]
NATIVE_TAG = f"manylinux2014_{platform.machine()}"
# A library with this source was built against TensorFlow 2.16 to 2.19.
OLD_ABSL = """
    namespace absl { inline namespace lts_20230802 { struct Mutex { void Lock(); }; } }
    void Lock(absl::Mutex& mutex) { mutex.Lock(); }
"""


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
    assert bool(report["verdict"]) == faulty, result
    return report


def examine(path):
    """In this process, which reads TensorFlow's symbols once for all the tests."""
    return files.examine([str(path)], static=True, seconds=60)[0].as_json()


def metadata(name, paths, *requirements):
    """Returns the .dist-info files of release 1.0 of a package that holds `paths`."""
    lines = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {r}" for r in requirements)]
    return {
        f"{name}-1.0.dist-info/METADATA": "\n".join(lines),
        f"{name}-1.0.dist-info/RECORD": "".join(f"{path},,\n" for path in paths),
    }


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

    def write(self, texts, folder=""):
        for name, text in texts.items():
            (self.folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / folder / name).write_text(text)

    def wheel(self, members, tag=NATIVE_TAG):
        path = self.folder / f"x-1.0-py3-none-{tag}.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data.read_bytes() if isinstance(data, Path) else data)
            archive.writestr("x-1.0.dist-info/WHEEL", f"Tag: py3-none-{tag}\n")
        return path

    def assert_finds(self, report, *expected):
        """Each of `expected` is a finding's code, then patterns for its cause and evidence."""
        findings = report["findings"]
        self.assertCountEqual([f["code"] for f in findings], [e[0] for e in expected], findings)
        for code, *patterns in expected:
            texts = ["\n".join([f["cause"], *f["evidence"]]) for f in findings if f["code"] == code]
            for pattern in patterns:
                self.assertRegex("\n".join(texts), pattern)
        self.assertTrue(all(finding["fix"] for finding in findings))

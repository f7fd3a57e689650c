"""What the release command writes and refuses, given tiny stand-ins for the wheels."""

import json
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from absl.testing import absltest

from tests.release import planted, runfiles
from tools.release import release

LIBRARIES = f"tensorflow_tenon/lib/{planted.RELEASE}"
LOADER = "tensorflow-plugins/libtenon_loader.so"
CALLER = "void call(void); void f(void) { call(); }"


@runfiles.needs_bazel
class ReleaseTest(absltest.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.out = self.folder / "out"
        self.enter_context(mock.patch.object(release, "_source", return_value={"commit": "abc"}))
        self.name = "planted-1-py3-none-manylinux2014_aarch64.whl"
        simd = "int _ZN5tenon5N_SVE1aE, _ZN5tenon18N_NEON_WITHOUT_AES1aE;"
        self.expression, self.licenses = planted.licenses()
        self.members = {
            LOADER: self.library("loader.so"),
            f"{LIBRARIES}/libtenon_core.so": self.library("core.so", simd),
            f"{LIBRARIES}/libtenon_ops.so": self.library("ops.so", simd),
        }

    def library(self, name, *arguments):
        return planted.library(self.folder / name, "aarch64", *arguments)

    def write(self):
        wheel = planted.wheel(self.folder / self.name, self.members, self.expression, self.licenses)
        tests = {"aarch64_a_test": self.members[LOADER]}
        release.write(self.out, {"aarch64": wheel}, tests, [planted.RELEASE], self.folder)

    def assert_refused(self, pattern):
        with self.assertRaisesRegex(SystemExit, pattern):
            self.write()
        self.assertFalse(self.out.exists())

    def test_writes_files_with_checksums_and_a_manifest(self):
        self.write()
        lines = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=self.out, text=True)
        names = ["aarch64_a_test", "manifest.json", self.name]
        self.assertEqual(lines.splitlines(), [f"{name}: OK" for name in names])
        self.assertTrue((self.out / "aarch64_a_test").stat().st_mode & 0o100)
        manifest = json.loads((self.out / "manifest.json").read_text())
        self.assertEqual((manifest["commit"], manifest["tensorflow"]), ("abc", [planted.RELEASE]))
        self.assertEqual(manifest["wheels"][self.name]["instruction_sets"], ["sve", "neon"])
        clang = [runfiles.prefix("toolchain") / "bin/clang-22", "-dumpversion"]
        version = subprocess.check_output(clang, text=True).strip()
        self.assertEqual(manifest["toolchain"]["clang-22"], version)
        with self.assertRaisesRegex(SystemExit, "must be a new or an empty folder"):
            self.write()

    def test_refuses_a_faulty_library(self):
        self.library("loader.so", planted.SOUND, "-fvisibility=default")
        self.assert_refused(f"{LOADER} exports c")

    def test_refuses_a_missing_core(self):
        del self.members[f"{LIBRARIES}/libtenon_core.so"]
        self.assert_refused("libtenon_core.so is missing")

    def test_refuses_a_core_without_sve(self):
        self.library("core.so", "int _ZN5tenon18N_NEON_WITHOUT_AES1aE;")
        self.assert_refused("libtenon_core.so has no code for sve")

    def test_refuses_another_tag(self):
        self.name = self.name.replace("py3-none", "cp312-cp312")
        self.assert_refused("not tagged py3-none-manylinux2014_aarch64")

    def test_refuses_a_large_wheel(self):
        self.members["padding"] = self.folder / "padding"
        self.members["padding"].write_bytes(bytes(15_000_000))
        self.assert_refused("must stay under 15,000,000")

    def test_refuses_an_expression_that_omits_what_is_linked_in(self):
        self.expression = "Apache-2.0"
        self.assert_refused(
            "(?s)lacks BSD-3-Clause, for Protocol.*lacks MPL-2.0.*GCC-exception-3.1"
        )

    def test_refuses_a_missing_licence_or_notice(self):
        del self.licenses["eigen.txt"]
        self.licenses["NOTICE.txt"] = self.licenses["NOTICE.txt"].replace("Highway", "")
        self.assert_refused("(?s)does not name Highway.*lacks the text of MPL-2.0")

    def test_refuses_code_of_an_unlisted_project(self):
        self.library("loader.so", "int _ZN4dnnl4impl1aE;")
        self.assert_refused(f"{LOADER} has code in namespace dnnl")

    def test_auditwheel_refuses_a_newer_libstdcxx(self):
        stub = planted.versioned_stub(self.folder / "libstdc++.so.6", "aarch64", "GLIBCXX_3.4.21")
        self.library("loader.so", CALLER, stub)
        self.assert_refused("auditwheel finds that it is not manylinux2014")

    def test_auditwheel_refuses_a_library_that_systems_lack(self):
        stub = planted.versioned_stub(self.folder / "libother.so.1", "aarch64", "OTHER_1")
        self.library("loader.so", CALLER, stub)
        self.assert_refused("auditwheel .*libother")


@runfiles.needs_bazel
class SourceTest(absltest.TestCase):
    def test_refuses_a_checkout_without_a_commit(self):
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        no_repository = mock.patch.dict("os.environ", GIT_DIR=str(folder / "none"))
        with no_repository, self.assertRaisesRegex(SystemExit, "needs the commit"):
            release.write(folder / "out", {}, {}, [], folder)
        self.assertFalse((folder / "out").exists())


if __name__ == "__main__":
    absltest.main()

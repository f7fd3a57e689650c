"""The verdict: one cause, the package that has it, and a command that mends it."""

import os
import subprocess
import sys
from unittest import mock

from absl.testing import parameterized

from tensorflow_tenon._doctor import environment, files, installed
from tests.doctor import doctor_runs
from tests.doctor.doctor_runs import FRAMEWORK, OLD_ABSL, examine, metadata

GONE = 'extern "C" void TF_Gone(); void F() { TF_Gone(); }'


class WheelTest(doctor_runs.DoctorTest):
    def outdated_wheel(self, source, *requirements):
        library = self.compile("a.so", source, *FRAMEWORK)
        members = {f"x/op{number}.so": library for number in range(8)}
        return self.wheel(members | metadata("x", members, "numpy<2", *requirements))

    def test_the_answer_comes_first_and_the_rest_on_request(self):
        requirement = "tensorflow-cpu (<2.16.0,>=2.13.0) ; extra == 'tensorflow-cpu'"
        path = self.outdated_wheel(GONE + OLD_ABSL, requirement)
        (report,) = files.examine([str(path)], static=True, seconds=60)
        cause, evidence, package, command, _, totals = report.as_text(details=False).splitlines()
        self.assertEqual(
            cause,
            f"{path}: x 1.0 was built for TensorFlow 2.13 to 2.15, and this is "
            + installed.tensorflow().version,
        )
        self.assertIn("its metadata requires", evidence)
        self.assertEqual(package, "  package: x 1.0")
        self.assertRegex(command, r"  run: .*pip install 'tensorflow(-cpu)?<2.16.0,>=2.13.0'")
        self.assertEqual(totals, "  16 faults; --details says more")
        details = doctor_runs.command("--details", path).stdout
        self.assertStartsWith(details, cause)
        self.assertEqual(details.count("\n  fault ["), 16)

    @parameterized.parameters(
        (GONE, "tensorflow~=2.18.0", "built for TensorFlow 2.18, and"),
        (GONE, "tensorflow>=2.90", "built for TensorFlow 2.90 or later, and"),
        (GONE, "tensorflow<2.12", "built for TensorFlow 2.11 or earlier, and"),
        (OLD_ABSL, "tensorflow>=2.0", "built for TensorFlow 2.16 to 2.19, and"),
        (GONE, "tensorflow>=2.0", "x/op0.so needs symbols"),
        (GONE, "tensorflow-text<2.12", "x/op0.so needs symbols"),
        (GONE, "tensorflow <<< broken", "x/op0.so needs symbols"),
    )
    def test_release(self, source, requirement, cause):
        verdict = examine(self.outdated_wheel(source, requirement))["verdict"]
        self.assertIn(cause, verdict["cause"])
        self.assertEqual(verdict["package"], "x 1.0")

    def test_a_narrow_requirement_alone_is_no_fault(self):
        self.assertIsNone(examine(self.outdated_wheel("int x;", "tensorflow<2.12"))["verdict"])

    def test_a_short_report_stays_short(self):
        source = "".join(f"void G{n}(); void F{n}() {{ G{n}(); }}" for n in range(50))
        (report,) = files.examine([str(self.outdated_wheel(source))], static=True, seconds=60)
        text = report.as_text(details=False)
        self.assertLessEqual(len(text.splitlines()), 14)
        self.assertIn("\n  also: x/op1.so needs symbols", text)

    def test_json_keeps_its_fields(self):
        report = examine(self.outdated_wheel(GONE))
        self.assertCountEqual(report, ["subject", "facts", "findings", "verdict"])
        fields = ["code", "severity", "cause", "evidence", "fix"]
        self.assertCountEqual(report["findings"][0], fields)


class EnvironmentTest(doctor_runs.DoctorTest):
    PLUGIN = "tensorflow-plugins/libzen.so"

    def setUp(self):
        super().setUp()
        self.plugin = self.compile(f"site-packages/{self.PLUGIN}", OLD_ABSL, *FRAMEWORK)
        path = [*sys.path, str(self.folder / "site-packages")]
        self.enter_context(mock.patch.object(sys, "path", path))

    def verdict(self):
        return environment.examine(static=True, seconds=60).verdict

    def test_the_command_mends_a_plugin_of_no_package(self):
        self.write(metadata("other", ["tensorflow-plugins/libzen.so.1"]), "site-packages")
        verdict = self.verdict()
        self.assertStartsWith(verdict.cause, "libzen.so was built for TensorFlow 2.16 to 2.19")
        self.assertIsNone(verdict.package)
        subprocess.run(verdict.command, shell=True, check=True)
        self.assertIsNone(self.verdict())

    @parameterized.parameters(("pip", "-m pip uninstall zen"), ("uv", "uv pip uninstall zen"))
    def test_plugin_of_a_package(self, installer, command):
        self.write(metadata("zen", [self.PLUGIN]), "site-packages")
        self.write({"zen-1.0.dist-info/INSTALLER": installer}, "site-packages")
        verdict = self.verdict()
        self.assertEqual(verdict.package, "zen 1.0")
        self.assertIn(command, verdict.command)
        self.assertRegex(verdict.fix, "To keep it: .*pip install 'tensorflow.*<2.20,>=2.16'")

    def test_damaged_plugin_is_reinstalled(self):
        self.write(metadata("zen", [self.PLUGIN]) | {self.PLUGIN: ""}, "site-packages")
        self.assertEndsWith(self.verdict().command, "--force-reinstall --no-deps zen==1.0")

    def test_plugin_that_the_variable_names(self):
        path = self.plugin.rename(self.folder / "libzen.so")
        with mock.patch.dict(os.environ, {installed.PLUGIN_VARIABLE: str(path)}):
            self.assertEqual(self.verdict().command, f"unset {installed.PLUGIN_VARIABLE}")

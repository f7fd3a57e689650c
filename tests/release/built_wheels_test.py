"""The wheels in this test's data, one for each architecture, pass the release's checks."""

import email
import os
import tempfile
import zipfile
from pathlib import Path

from absl.testing import absltest, parameterized
from packaging.licenses import canonicalize_license_expression
from packaging.requirements import Requirement

from tests.release import runfiles
from tools.release import instructions, wheel_checks

BOTH = parameterized.parameters("x86_64", "aarch64")


def _wheel(architecture):
    folders = os.walk(runfiles.path("."), followlinks=True)
    paths = [Path(folder, name) for folder, _, names in folders for name in names]
    (wheel,) = [path for path in paths if path.name.endswith(f"_{architecture}.whl")]
    return wheel


def _releases():
    """Returns the releases of TensorFlow in this test's data, which the wheels must serve."""
    return sorted(
        path.name.split("-")[1] for path in runfiles.path("..").glob("tensorflow-*-x86_64")
    )


@runfiles.needs_bazel
class WheelsTest(parameterized.TestCase):
    @BOTH
    def test_passes_the_checks(self, architecture):
        self.assertNotEmpty(_releases())
        self.assertEmpty(wheel_checks.faults(_wheel(architecture), architecture, _releases()))

    @parameterized.parameters("UsualTiles", "LineTiles")
    def test_tiles_keep_their_sums_in_registers(self, kernel):
        # With all 16 in use, a harmless edit can make the compiler spill, which costs 40%.
        folder = self.enter_context(tempfile.TemporaryDirectory())
        with zipfile.ZipFile(_wheel("x86_64")) as archive:
            core = archive.extract(
                f"tensorflow_tenon/lib/{_releases()[-1]}/libtenon_core.so", folder
            )
        listing = instructions.disassemble(Path(core))
        vectors = [text for name, _, text in listing if kernel in name and "%ymm" in text]
        self.assertNotEmpty(vectors)
        self.assertEmpty([text for text in vectors if "(%rsp)" in text])

    @BOTH
    def test_metadata(self, architecture):
        with zipfile.ZipFile(_wheel(architecture)) as archive:
            (info,) = [p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info")]
            metadata = email.message_from_bytes((info / "METADATA").read_bytes())
            self.assertEqual({entry.date_time[0] for entry in archive.infolist()}, {1980})
        expression = metadata["License-Expression"]
        self.assertEqual(canonicalize_license_expression(expression), expression)

        requirements = map(Requirement, metadata.get_all("Requires-Dist"))
        (tensorflow,) = [r for r in requirements if r.name.startswith("tensorflow")]
        self.assertTrue(tensorflow.marker.evaluate({"extra": "tensorflow"}))
        self.assertFalse(tensorflow.marker.evaluate({"extra": ""}))
        allowed = [f"2.{minor}" for minor in range(100) if f"2.{minor}.1" in tensorflow.specifier]
        self.assertEqual(allowed, _releases())


if __name__ == "__main__":
    absltest.main()

"""What `tenon new` writes, refuses and updates. projects_test.py builds the projects."""

import hashlib
import json
import re
import tempfile
from pathlib import Path

from absl.testing import absltest, parameterized

from tests.new.commands import tenon_new


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class NewTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def new(self, kind, name):
        result = tenon_new(kind, self.folder / name)
        self.assertEqual(result.returncode, 0, result.stderr)
        return self.folder / name

    @parameterized.parameters(("op", "FastSumsSoftClip"), ("device", '"FAST_SUMS"'))
    def test_the_authors_files_have_the_authors_name(self, kind, spelling):
        project = self.new(kind, "Fast-Sums")
        shared = json.loads((project / "tools/tenon.json").read_text())["files"]
        own = {k: v.decode() for k, v in contents(project).items() if k not in shared}
        self.assertIn("python/fast_sums/__init__.py", own)
        self.assertIn('name = "fast-sums"', own["pyproject.toml"])
        self.assertIn(spelling, "".join(text for k, text in own.items() if k.startswith("src/")))
        left = re.compile(r"my.?project|\bmini\b|mini_|minimal_device|\bplugin/", re.IGNORECASE)
        self.assertEqual([name for name, text in own.items() if left.search(name + text)], [])

    @parameterized.parameters(
        ("op", "two words", "starts with a letter"),
        ("op", "größe", "starts with a letter"),
        ("op", "lambda", "already has something called `lambda`"),
        ("op", "TensorFlow", "already has something called `tensorflow`"),
        ("device", "gpu", "already has the device type GPU"),
        ("device", "npu2", "no digit"),
    )
    def test_refuses_a_name(self, kind, name, message):
        result = tenon_new(kind, self.folder / name)
        self.assertEqual(result.returncode, 1)
        self.assertIn(message, result.stderr)
        self.assertEmpty(list(self.folder.iterdir()))

    def test_refuses_a_folder_that_has_files(self):
        (self.folder / "mine").mkdir()
        (self.folder / "mine/BUILD").write_text("mine")
        self.assertIn("is there already", tenon_new("op", self.folder / "mine").stderr)
        self.assertEqual(contents(self.folder), {"mine/BUILD": b"mine"})

    def test_update_replaces_only_tenons_files(self):
        project = self.new("device", "chip")
        (project / "tools/mine.py").write_text("mine")
        (project / "src/driver.cc").write_text("mine")
        expected = contents(project)
        # As an older Tenon would have left it: one file differs, one is gone, and one is lacking.
        record = json.loads(expected["tools/tenon.json"])
        for name in "tools/bazel", "tools/rules/retired.bzl":
            (project / name).write_bytes(b"old")
            record["files"][name] = hashlib.sha256(b"old").hexdigest()
        del record["files"]["tools/loader/loader.c"]
        (project / "tools/loader/loader.c").unlink()
        (project / "tools/tenon.json").write_text(json.dumps(record))

        self.assertEqual(tenon_new("update", project).returncode, 0)
        self.assertEqual(contents(project), expected)
        self.assertIn("up to date", tenon_new("update", project).stdout)

    def test_update_loses_no_change(self):
        project = self.new("op", "sums")
        (project / ".bazelrc").write_text("mine")
        before = contents(project)
        self.assertIn("overwrite your changes to .bazelrc", tenon_new("update", project).stderr)
        self.assertEqual(contents(project), before)
        self.assertIn("has no tools/tenon.json", tenon_new("update", self.folder).stderr)


if __name__ == "__main__":
    absltest.main()

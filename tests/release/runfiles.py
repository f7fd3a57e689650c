"""Files that only Bazel provides."""

import os
import unittest
from pathlib import Path

needs_bazel = unittest.skipUnless("TEST_SRCDIR" in os.environ, "run this test with tools/bazel")


def path(name):
    """Returns a file of the test's data, by its path from the checkout."""
    return Path(os.environ["TEST_SRCDIR"], "tenon", name)


def prefix(pattern):
    """Returns the folder of the one pinned environment in the test's data that matches."""
    (file,) = Path(os.environ["TEST_SRCDIR"]).glob(f"{pattern}/prefix")
    return Path(file.read_text())

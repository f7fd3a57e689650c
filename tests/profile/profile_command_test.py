"""`tenon profile`."""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from absl.testing import absltest

SCRIPT = """
    import os
    import subprocess
    import sys

    import tensorflow as tf

    import tensorflow_tenon

    x = tf.ones((64, 64))
    with tensorflow_tenon.trace() as trace:
        (x @ x @ x).numpy()
        tf.strings.upper("on the CPU")
    print(sys.argv[1:], *trace.routes("MatMul"), *trace.routes("StringUpper"), flush=True)
    if sys.argv[1:]:
        subprocess.run([sys.executable, __file__], check=True)
        if os.fork():
            os.wait()
            sys.exit(7)
"""


def rows(text):
    found = re.findall(r"^(\S+) +(\w+) +(\d+) +([\d.]+)$", text, re.MULTILINE)
    return [(op, route, int(calls), float(ms)) for op, route, calls, ms in found]


class ProfileCommandTest(absltest.TestCase):
    def profile(self, code, *arguments):
        script = Path(self.enter_context(tempfile.TemporaryDirectory()), "script.py")
        script.write_text(textwrap.dedent(code))
        command = [Path(sys.executable).with_name("tenon"), "profile", script, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def test_sums_the_processes_of_a_script_that_sees_no_change(self):
        result = self.profile(SCRIPT, "--help", "-m")
        self.assertEqual(result.returncode, 7, result.stderr)
        self.assertEqual(result.stdout, "['--help', '-m'] tuned\n[] tuned\n")
        on_device, on_cpu = map(rows, result.stderr.split("on the CPU:"))
        self.assertIn(("MatMul", "tuned", 4), [row[:3] for row in on_device])
        self.assertIn(("StringUpper", "cpu", 2), [row[:3] for row in on_cpu])
        self.assertEqual(on_device, sorted(on_device, key=lambda row: -row[3]))
        self.assertIn("bytes copied: 0 to device, 0 to host", result.stderr)

    def test_a_script_that_runs_no_op_is_a_failure(self):
        result = self.profile("pass")
        self.assertEqual(result.returncode, 1)
        self.assertIn("nothing was recorded", result.stderr)

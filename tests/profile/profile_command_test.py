"""`tenon profile`."""

import json
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from absl.testing import absltest

from tensorflow_tenon._profile import report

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

TRAINING = """
    import sys

    import tensorflow as tf

    keras = tf.keras
    model = keras.Sequential(
        [
            keras.Input((8, 8, 4)),
            keras.layers.Conv2D(8, 3, name="first"),
            keras.layers.Conv2D(8, 3, name="precise", dtype="float64"),
            keras.layers.Lambda(lambda x: tf.cumsum(x, 1), name="running"),
        ],
        name="net",
    )
    model.compile("sgd", "mse")
    x = tf.ones((4, 8, 8, 4))
    for step in range(6):
        if step == 3:
            tf.profiler.experimental.start(sys.argv[1])
        model.train_on_batch(x, tf.ones((4, 4, 4, 8)))
        if step == 3:
            tf.profiler.experimental.stop()
    for step in range(3):
        model(x)
        tf.strings.upper("a"), tf.gather(x, [0])
    print("the script's output")
"""


def rows(text):
    found = re.findall(r"^(\S+) +(\w+) +(\d+) +([\d.]+)$", text, re.MULTILINE)
    return [(op, route, int(calls), float(ms)) for op, route, calls, ms in found]


class ProfileCommandTest(absltest.TestCase):
    def profile(self, code, *arguments, flags=()):
        script = Path(self.enter_context(tempfile.TemporaryDirectory()), "script.py")
        script.write_text(textwrap.dedent(code))
        command = [Path(sys.executable).with_name("tenon"), "profile", *flags, script, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def test_sums_the_processes_of_a_script_that_sees_no_change(self):
        result = self.profile(SCRIPT, "--help", "-m")
        self.assertEqual(result.returncode, 7, result.stderr)
        self.assertEqual(result.stdout, "['--help', '-m'] tuned\n[] tuned\n")
        on_device, on_cpu = map(rows, result.stderr.split("on the CPU:"))
        self.assertIn(("MatMul", "tuned", 4), [row[:3] for row in on_device])
        self.assertIn(("StringUpper", "cpu", 2), [row[:3] for row in on_cpu])
        work = rows(result.stderr.split("on the CPU:")[0].partition("is not work")[0])
        self.assertEqual(work, sorted(work, key=lambda row: -row[3]))
        self.assertRegex(result.stderr, r"\ntenon profile: [\d.]+ s, summed over 2 processes\n")
        self.assertIn("bytes copied: 0 to device, 0 to host", result.stderr)

    def test_the_summary_of_a_script_that_takes_a_profile_of_its_own(self):
        logs = Path(self.enter_context(tempfile.TemporaryDirectory()))
        result = self.profile(TRAINING, logs, flags=["--json"])
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("the script's output", result.stderr)
        self.assertIn(b"Conv2DBackpropFilter", next(logs.rglob("*.xplane.pb")).read_bytes())
        profile = json.loads(result.stdout)
        steady = profile["steady"]
        counts = {call["name"]: call["count"] for call in steady["calls"]}
        self.assertEqual(counts, {"net: train step": 6, "net(x)": 3})
        self.assertAlmostEqual(sum(steady["routes"].values()), steady["seconds"])
        self.assertAlmostEqual(profile["setup"]["seconds"] + steady["seconds"], profile["seconds"])

        # Of the six steps, one is the first and one is in the script's profile.
        tuned = {(step["layer"], step["op"]): step for step in steady["tuned"]}
        self.assertEqual(tuned["net/first", "Conv2DBackpropFilter"]["calls"], 4)
        self.assertEqual(tuned["net/first", "Conv2D"]["calls"], 2)  # The eager ones.
        self.assertGreater(tuned["net/first", "Conv2D"]["share_of_limit"], 0)
        self.assertGreater(tuned["net/first", "Conv2DBackpropFilter"]["share_of_limit"], 0)
        self.assertGreater(steady["routes"]["cpu"], 0)
        untuned = {(op["op"], *op["layers"]): op["reason"] for op in steady["untuned"]}
        self.assertEqual(untuned["StringUpper", ""], "dtype")
        self.assertEqual(untuned["GatherV2", ""], "eager")
        self.assertEqual(untuned["Cumsum", "net/running"], "no kernel")
        self.assertEqual(untuned["Conv2DBackpropFilter", "net/precise"], "dtype")
        self.assertEqual(untuned["Conv2D", "net/precise"], "dtype")

        steady["untuned"][0] |= {"seconds": steady["seconds"] / 2, "advice": "Do this."}
        lines = report.summary(profile)
        self.assertLessEqual(len(lines), 40)
        self.assertLessEqual(max(map(len, lines)), 100)
        self.assertRegex("\n".join(lines), r"\nNot tuned .*\n.* 50% +[\w ]+\n +Do this")
        profile["ops"].insert(0, dict(op="_Recv", route="host", calls=1, seconds=9, waits=True))
        work, _, waits = "\n".join(report.tables(profile)).partition("is not work:\n")
        self.assertNotIn("_Recv", work)
        self.assertStartsWith(waits, "_Recv")

    def test_a_script_that_runs_no_op_is_a_failure(self):
        result = self.profile("pass")
        self.assertEqual(result.returncode, 1)
        self.assertIn("nothing was recorded", result.stderr)

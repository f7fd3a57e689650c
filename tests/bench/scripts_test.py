"""`tenon bench SCRIPT`. No time is asserted."""

import json
import math
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from unittest import mock

from absl.testing import absltest

from tensorflow_tenon._bench import script_report, scripts

SCRIPT = """
    import os
    import sys

    import keras
    import numpy as np
    import tensorflow as tf

    with open(sys.argv[1], "a") as log:
        devices = [device.device_type for device in tf.config.list_logical_devices()]
        print(sys.argv[2:], devices, os.environ.get("TF_ENABLE_ONEDNN_OPTS"), file=log)
    print("This must not break the JSON.")
    ballast = np.ones(1 << 27, np.uint8) if "TENON" in devices else None

    x = np.ones((8, 2), np.float32)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)], name="net")
    model.compile(keras.optimizers.SGD(name="descent"), "mse")
    model.fit(x, x, batch_size=2, verbose=0)
    model.predict(x, batch_size=4, verbose=0)
    assert model.predict_function.experimental_get_tracing_count() == 1

    @tf.function(autograph=False)
    def serve(x):
        return model(x)

    for _ in range(5):
        serve(x)
    for _ in range(3):
        with tf.GradientTape() as tape:
            y = model(x)
        model.optimizer.apply(tape.gradient(y, model.weights), model.weights)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        one = tf.constant(1, name="one")
        session.run(one), session.run(one)
"""


class ScriptsTest(absltest.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def bench(self, code, flags=(), arguments=()):
        (self.folder / "script.py").write_text(textwrap.dedent(code))
        command = [
            Path(sys.executable).with_name("tenon"),
            "bench",
            *flags,
            "script.py",
            *arguments,
        ]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder)

    def test_each_kind_of_step_on_every_side(self):
        result = self.bench(SCRIPT, ["--rounds", "1", "--json"], ["log", "--help", "--xla"])
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertEqual(
            (self.folder / "log").read_text().splitlines(),
            [
                "['--help', '--xla'] ['CPU', 'TENON'] None",
                "['--help', '--xla'] ['CPU'] 1",
                "['--help', '--xla'] ['CPU'] 0",
            ],
        )
        self.assertIn("run 2 of 3: stock with oneDNN", result.stderr)
        (found,) = json.loads(result.stdout)
        counts = {
            "net: train step": 4,
            "net: predict step": 2,
            "serve()": 5,
            "net(x)": 3,
            "GradientTape.gradient()": 3,
            "descent.apply()": 3,
            "Session.run(one:0)": 2,
        }
        tenon, stock = found["sides"]["tenon"], found["sides"][found["stock"]]
        for side in tenon, stock:
            self.assertEqual({name: call["count"] for name, call in side["calls"].items()}, counts)
        self.assertBetween(tenon["peak_bytes"] - stock["peak_bytes"], 1 << 25, 1 << 28)
        self.assertEqual(stock["tenon_speedup"]["median"], stock["seconds"] / tenon["seconds"])
        table = script_report.table(found)
        self.assertRegex(table, r"\nnet: train step +4 +[\d.]+ ms +[\d.]+ ms +[\d.]+\n")
        self.assertNotIn("different numbers of calls", table)
        stock["calls"]["serve()"]["count"] = 1
        self.assertIn("different numbers of calls", script_report.table(found))

    def test_a_failure_is_shown_once(self):
        result = self.bench("raise SystemExit('no data here')")
        self.assertEqual(result.returncode, 1)
        self.assertEqual(
            result.stdout,
            "script.py, on stock and Tenon: it ended with status 1\n    no data here\n",
        )

    def test_a_script_without_tensorflow_is_not_compared(self):
        result = self.bench("pass")
        self.assertEqual(result.returncode, 1)
        self.assertIn("it did not import TensorFlow", result.stdout)

    def test_a_script_over_its_limit_is_stopped(self):
        result = self.bench("import signal; signal.pause()", ["--limit=0.1"])
        self.assertEqual(result.returncode, 1)
        self.assertIn("over the limit of 0.1 s", result.stdout)

    def test_only_the_slower_stock_is_stopped(self):
        def run(command, side, limit):
            seconds = {"tenon": 900, "onednn_on": 100, "onednn_off": 800}[side]
            records = [{"has_tenon": side == "tenon", "calls": {}}]
            return scripts._Run(min(seconds, limit), 1, 0 if seconds < limit else None, records, "")

        with mock.patch.object(scripts, "_run", run):
            result = scripts.compare("script.py", [], 2, math.inf, lambda line: None)
        self.assertEqual(
            result["sides"]["onednn_off"],
            {"error": "stopped after 210 s, far behind the other stock run", "lost": True},
        )
        self.assertEqual(result["sides"]["onednn_on"]["tenon_speedup"]["median"], 100 / 900)
        self.assertTrue(script_report.is_sound(result))

"""TensorFlow's profiler, read back through XProf's converter for its trace viewer."""

import collections
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from absl.testing import absltest

from tests.support import processes

CONVERT = """
import sys
from xprof.convert import raw_to_tool_data
print(raw_to_tool_data.xspace_to_tool_data(sys.argv[1:], "trace_viewer", {})[0])
"""


def xprof_python():
    if "TEST_SRCDIR" in os.environ:
        return Path(Path(os.environ["TEST_SRCDIR"], "xprof/prefix").read_text(), "bin/python")
    pytest.importorskip("xprof")
    return sys.executable


def timelines(folder):
    """Returns the events of the folder's one profile, by the name of their device."""
    (profile,) = Path(folder).rglob("*.xplane.pb")
    events = json.loads(subprocess.check_output([xprof_python(), "-I", "-c", CONVERT, profile]))
    events = events["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
    result = collections.defaultdict(list)
    for event in events:
        if event.get("ph") == "X" and event["name"] != "_Retval":
            result[names[event["pid"]].rpartition("/")[2].removeprefix("device:CUSTOM:")].append(
                event
            )
    return result


def named(events, name):
    return [event for event in events if event["name"] == name]


class TimelineTest(absltest.TestCase):
    def folder(self):
        return self.enter_context(tempfile.TemporaryDirectory())

    @contextlib.contextmanager
    def profile(self):
        folder, result = self.folder(), {}
        with tf.profiler.experimental.Profile(folder):
            yield result
        result.update(timelines(folder))

    def test_routes_shapes_and_fused_nodes(self):
        x, filters = tf.random.normal((2, 9, 9, 3)), tf.random.normal((3, 3, 3, 5))
        double, integers = tf.ones((4, 4), tf.float64), tf.ones((4, 4), tf.int64)
        compiled = tf.function(tf.sin, jit_compile=True)

        @tf.function
        def layer(x, filters):
            x = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], name="border")
            return tf.tanh(tf.nn.conv2d(x, filters, 1, "VALID", name="conv"), name="squash")

        with self.profile() as found, tf.profiler.experimental.Trace("whole"):
            layer(x, filters), integers @ integers, compiled(double)
        events = found["TENON:0"]
        (fused,), (product,) = named(events, "_TenonConv2D"), named(events, "MatMul")
        expected = {
            "route": "tuned",
            "inputs": "float[2,9,9,3], float[3,3,3,5]",
            "outputs": "float[2,9,9,5]",
            "fused": "border (Pad), conv (Conv2D), squash (Tanh)",
        }
        self.assertDictContainsSubset(expected, fused["args"])
        self.assertDictContainsSubset({"route": "host", "outputs": "int64[4,4]"}, product["args"])
        self.assertNotIn("fused", product["args"])
        self.assertLen([event for event in events if event["args"]["route"] == "xla"], 1)

        # The device's clock is the host's.
        (whole,) = named(found["host:CPU"], "whole")
        times = [whole["ts"], fused["ts"], fused["ts"] + fused["dur"], product["ts"]]
        times += [product["ts"] + product["dur"], whole["ts"] + whole["dur"]]
        self.assertEqual(times, sorted(set(times)))

    def test_each_kind_of_step_counts_its_multiply_adds(self):
        images, filters = tf.random.normal((2, 6, 6, 4)), tf.random.normal((3, 3, 4, 1))
        q, k, v = (tf.random.normal((2, 32, 16)) for _ in range(3))
        convolution = 2 * 4 * 4 * (3 * 3 * 4)

        def with_gradients(convolve):
            def step(images, filters):
                y = convolve(images, filters, [1] * 4, "VALID")
                return tf.gradients(y * y, [images, filters])

            return step

        def attend(q, k, v):
            return tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v

        cases = (
            (with_gradients(tf.nn.conv2d), (images, filters), 3 * convolution),
            (with_gradients(tf.nn.depthwise_conv2d), (images, filters), 3 * convolution),
            (attend, (q, k, v), 2 * (2 * 32 * 32 * 16)),
            (lambda a: tf.tanh(a @ a), (tf.ones((8, 8), tf.float64),), 8 * 8 * 8),
        )
        with self.profile() as found:
            for number, (function, arguments, _) in enumerate(cases):
                with tf.profiler.experimental.Trace(f"case{number}"):
                    tf.function(function, autograph=False)(*arguments)
        for number, (_, _, expected) in enumerate(cases):
            (case,) = named(found["host:CPU"], f"case{number}")
            steps = [e for e in found["TENON:0"] if 0 <= e["ts"] - case["ts"] <= case["dur"]]
            counted = sum(int(step["args"].get("multiply_adds", 0)) for step in steps)
            self.assertEqual(counted, expected, number)

    def test_profiles_do_not_mix(self):
        x = tf.ones(5)
        with self.profile() as first:
            tf.sin(x), tf.sin(x)
        tf.tan(x)
        with self.profile() as idle:
            pass
        with self.profile() as second:
            tf.cos(x)
        for found, expected in (first, ["Sin", "Sin"]), (second, ["Cos"]), (idle, []):
            self.assertEqual([event["name"] for event in found.get("TENON:0", [])], expected)

    def test_the_tensorboard_callback(self):
        folder = self.folder()
        model = keras.Sequential([keras.Input((6, 6, 2)), keras.layers.Conv2D(3, 3)])
        model.compile("adam", "mse")
        x, y = np.ones((20, 6, 6, 2)), np.ones((20, 4, 4, 3))
        callback = keras.callbacks.TensorBoard(folder, profile_batch=(2, 4))
        model.fit(x, y, batch_size=4, callbacks=[callback], verbose=0)
        events = timelines(folder)["TENON:0"]
        routes = [event["args"]["route"] for event in named(events, "Conv2DBackpropFilter")]
        self.assertEqual(routes, ["tuned"] * 3)
        self.assertIn("AssignSubVariableOp", str(named(events, "_TenonUpdate")))

    def test_each_device_has_a_timeline_and_off_has_none(self):
        code = """
            import sys
            import tensorflow as tf
            x = tf.ones(3)
            with tf.profiler.experimental.Profile(sys.argv[1]):
                for device, op in zip(tf.config.list_logical_devices(), [tf.exp, tf.sin, tf.cos]):
                    with tf.device(device):
                        op(x)
        """
        for mode, expected in {"on": {"TENON:0": ["Sin"], "TENON:1": ["Cos"]}, "off": {}}.items():
            folder = self.folder()
            processes.run_python(code, folder, TENON=mode, TENON_DEVICES="2")
            found = timelines(folder)
            self.assertNotEmpty(found.pop("host:CPU"))
            self.assertEqual({k: [e["name"] for e in v] for k, v in found.items()}, expected)

"""The environment variables, and TensorFlow's own device and thread settings."""

import json
import platform

from absl.testing import absltest

from tests.support import processes

REPORT = """
    import json
    import tensorflow as tf
    import tensorflow_tenon
    from tensorflow.python.eager import context
    with tensorflow_tenon.trace() as trace:
        product = tf.fill((40, 50), 2.0) @ tf.fill((50, 60), 3.0)
    assert (product.numpy() == 300).all()
    print(json.dumps({
        "devices": [device.device_type for device in tf.config.list_physical_devices()],
        "hooked": hasattr(context.Context.list_physical_devices, "__wrapped__"),
        "isa": trace.isa,
        "routes": sorted(trace.routes("MatMul")),
        "table": str(trace),
    }))
"""
BASELINE = {"x86_64": "sse2", "aarch64": "neon"}[platform.machine()]


def report(**variables):
    result = processes.run_python(REPORT, **variables)
    return json.loads(result.stdout), processes.tenon_lines(result)


class VariablesTest(absltest.TestCase):
    def test_off_is_stock_and_reads_no_other_setting(self):
        found, lines = report(TENON="off", TENON_ISA="bad")
        table = "Tenon is off, so nothing was recorded."
        stock = {"devices": ["CPU"], "hooked": False, "isa": None, "routes": [], "table": table}
        self.assertEqual((found, lines), (stock, []))

    def test_a_bad_mode_is_off(self):
        found, lines = report(TENON="maybe")
        self.assertEqual(found["devices"], ["CPU"])
        self.assertEqual(lines, ["tenon: off: TENON=maybe is not one of auto, on, off"])

    def test_isa_is_honoured(self):
        found, lines = report(TENON_ISA=BASELINE)
        self.assertEqual((found["isa"], found["routes"], lines), (BASELINE, ["tuned"], []))
        self.assertTrue(found["hooked"])

    def test_winograd_can_be_turned_off(self):
        code = """
            import numpy as np
            import tensorflow as tf
            rng = np.random.default_rng(0)
            x, w = (rng.choice([-3, -1, 2, 5], s) for s in [(1, 32, 32, 32), (3, 3, 32, 32)])
            w = tf.Variable(w, dtype=tf.float32)
            y = tf.function(lambda x: tf.nn.conv2d(x, w, 1, "SAME"))(np.float32(x))
            print((y.numpy() % 1 == 0).all())
        """
        # The direct sum of small integers is exact.
        for setting, is_exact in ("on", False), ("off", True):
            result = processes.run_python(code, TENON_WINOGRAD=setting)
            self.assertEqual(result.stdout, f"{is_exact}\n")

    def test_bad_values_get_one_line_each_and_the_default(self):
        found, lines = report(TENON_ISA="mmx", TENON_MEMORY_LIMIT="lots")
        self.assertEqual(found["routes"], ["tuned"])
        self.assertLen(lines, 2)
        self.assertRegex(min(lines), f"TENON_ISA=mmx .*{BASELINE}.*using {found['isa']}$")
        self.assertRegex(max(lines), "TENON_MEMORY_LIMIT=lots is not a size")


class ConfigurationTest(absltest.TestCase):
    def test_hiding_the_device(self):
        processes.run_python("""
            import tensorflow as tf
            tf.config.set_visible_devices([], "TENON")
            assert len(tf.config.list_physical_devices("TENON")) == 1
            assert [device.device_type for device in tf.config.list_logical_devices()] == ["CPU"]
            assert tf.Variable(tf.sin(1.0)).device.endswith("CPU:0")
            assert tf.function(lambda: tf.sin(1.0), jit_compile=True)().device.endswith("CPU:0")
            with tf.compat.v1.Session() as session:
                assert len(session.list_devices()) == 1
        """)

    def test_one_thread_and_the_usual_preamble_for_accelerators(self):
        result = processes.run_python("""
            import os
            import tensorflow as tf
            import tensorflow_tenon

            tf.config.set_visible_devices([], "GPU")
            for device in tf.config.list_physical_devices("TENON"):
                tf.config.experimental.set_memory_growth(device, True)
                assert tf.config.experimental.get_device_details(device)["device_name"] == "Tenon"
            cpu, half = tf.config.list_physical_devices()[0], tf.config.LogicalDeviceConfiguration()
            tf.config.set_logical_device_configuration(cpu, [half, half])
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)

            def ticks():
                paths = [f"/proc/self/task/{task}/stat" for task in os.listdir("/proc/self/task")]
                return {path: int(open(path).read().rsplit(")")[-1].split()[11]) for path in paths}

            x = tf.ones((1024, 1024))
            before = ticks()
            with tensorflow_tenon.trace() as trace:
                for _ in range(20):
                    x @ x
            spent = [count - before.get(path, 0) for path, count in ticks().items()]
            assert trace.routes("MatMul") == {"tuned"}
            assert max(spent) > 0.9 * sum(spent), spent

            strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
            weight = tf.Variable(3.0)
            step = tf.function(lambda: strategy.run(lambda: weight * 2))
            assert strategy.reduce("SUM", step(), None).numpy() == 12
            config = tf.compat.v1.ConfigProto(device_count={"TENON": 0})
            with tf.compat.v1.Session(config=config) as session:
                assert {device.device_type for device in session.list_devices()} == {"CPU"}
        """)
        self.assertEmpty(processes.tenon_lines(result))

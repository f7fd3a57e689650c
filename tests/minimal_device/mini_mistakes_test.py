"""What the mistakes in this folder's BUILD file do, as docs/minimal-device.md tells it."""

import resource
import signal

from absl.testing import absltest, parameterized

from tests.minimal_device import mini

LIFE_OF_A_VARIABLE = """
    import tensorflow as tf

    @tf.function(autograph=False)
    def live(value):
        with tf.device("MINI"):
            handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="kernel")
            assigned = tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        with tf.control_dependencies([assigned]):
            told = tf.raw_ops.PrintV2(input="assigned", output_stream="stdout")
        with tf.control_dependencies([told]), tf.device("MINI"):
            tf.raw_ops.DestroyResourceOp(resource=handle)

    live(tf.ones(2))
    print("destroyed", flush=True)
"""

FAILING_CONVOLUTION = """
    import tensorflow as tf

    total = tf.Variable(tf.zeros((1, 3, 3, 1)))

    def step(x):
        total.assign_add(tf.nn.conv2d(x, tf.ones((3, 3, 2, 1)), 1, "VALID", name="culprit"))

    (tf.function(step, autograph=False) if {in_function} else step)(tf.ones((1, 5, 5, 2)))
    for read in [total.numpy, lambda: tf.reduce_sum(total).numpy()]:
        try:
            print(read())
        except tf.errors.InternalError as error:
            print(" ".join(error.message.split()))
    with tf.device("CPU"):
        print(tf.add(1, 2).numpy())
"""


def run(mistake, code, **options):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Some of these programs are meant to crash.
    return mini.run(f"tests/minimal_device/libmini_{mistake}.so", code, **options)


@absltest.skipUnless(mini.is_supported(), "MINI stands down in this TensorFlow")
class MistakesTest(parameterized.TestCase):
    @parameterized.parameters((False, "Conv2D"), (True, "culprit"))
    def test_a_queued_failure_sticks_and_names_its_op(self, in_function, node):
        result = run("short_scratch", FAILING_CONVOLUTION.format(in_function=in_function))
        first, second, on_cpu = result.stdout.splitlines()
        for message in (first, second):
            self.assertIn(f"work queued by Conv2D (node '{node}') failed: illegal access", message)
            self.assertNotIn("AssignAddVariableOp", message)
        self.assertEqual(on_cpu, "3")

    def test_scratch_that_is_released_at_once_is_gone_before_its_work_runs(self):
        code = FAILING_CONVOLUTION.format(in_function=False)
        result = run("early_free", code, MINI_DELAY_US="500000")
        self.assertRegex(result.stdout, "work queued by .* failed: illegal access")

    def test_a_value_written_into_the_handle_crashes_only_on_destruction(self):
        result = run("overwritten_handle", LIFE_OF_A_VARIABLE, check=False)
        self.assertEqual((result.stdout, result.returncode), ("assigned\n", -signal.SIGSEGV))

    def test_checked_mode_leaves_the_work_to_the_plugin_and_shows_its_crash(self):
        result = run("overwritten_handle", LIFE_OF_A_VARIABLE, check=False, TENON_CHECK="1")
        self.assertEqual(result.returncode, -signal.SIGSEGV)
        self.assertRegex(result.stderr, r"tenon check: outside any op: SIGSEGV[\s\S]*Destroy")

    def test_checked_mode_does_not_pass_kernels_that_it_cannot_see(self):
        code = """
            import tensorflow as tf

            print(tf.nn.conv2d(tf.ones((1, 5, 5, 2)), tf.ones((3, 3, 2, 1)), 1, "VALID").device)
        """
        result = run("no_host_memory", code, check=False, TENON_CHECK="1")
        self.assertEndsWith(result.stdout, "MINI:0\n")
        self.assertRegex(result.stderr, "not TensorFlow's, and ran unchecked: .*Conv2D on MINI")
        self.assertEqual(result.returncode, 1)

    def test_freeing_the_handle_crashes(self):
        result = run("freed_handle", LIFE_OF_A_VARIABLE, check=False)
        self.assertIn(result.returncode, (-signal.SIGSEGV, -signal.SIGABRT))

    def test_tensorflow_keeps_handles_in_host_memory_unasked(self):
        self.assertEqual(run("no_host_memory", LIFE_OF_A_VARIABLE).stdout, "assigned\ndestroyed\n")

    def test_an_update_left_to_tensorflow_faults_on_the_device_address(self):
        code = """
            import tensorflow as tf

            steps = tf.Variable(0, dtype=tf.int64)
            print(steps.numpy(), flush=True)
            steps.assign_add(1)
        """
        result = run("float_only_updates", code, check=False)
        self.assertEqual((result.stdout, result.returncode), ("0\n", -signal.SIGSEGV))

"""`tenon check` on an op with planted mistakes, and on programs that have none."""

import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

from absl.testing import parameterized

from tests.release import runfiles

HERE = Path(__file__).absolute().parent
CHECK = ["-m", "tensorflow_tenon._cli", "check"]
KERNEL = r"\n +kernel: .*PlantedCompute.* in libplanted_ops.so\+0x"
STORE = r"\n +at: .*Store.* in libplanted_ops.so"
WRITE, READ = "(write|access)", "(read|access)"  # On Arm, a signal does not say which.
RELEASED = "after the release of a scratch tensor"

# A vector of 16 floats ends at the guard page, and one of 5 in the marked slack before it.
MISTAKES = {
    "past_end:5": r"write past the end of output 0, float\[5\], at element 5 \(byte 20 of 20\)",
    "past_end:16": rf"{WRITE} past the end of output 0, float\[16\], at element 16 .*\n.*{STORE}",
    "one_too_many:5": r"write past the end of output 0, float\[5\], at element 5",
    "before_start:5": r"write before the start of output 0, float\[5\], at element -1",
    "before_start:65536": rf"{WRITE} before the start of output 0, float\[65536\], at element -1",
    "read_past_end:16": rf"{READ} past the end of input 0, float\[16\], at element 16",
    "read_past_end:10": r"read past the end of input 0, float\[10\]: its result depends on",
    "read_past_end:10:slice": r"read past the end of input 0, float\[10\]",
    "read_past_end:10:stateful": r"read outside its inputs: .* output 0, float\[10\], at element 0",
    "read_before_start:10": r"read before the start of input 0, float\[10\]",
    "read_before_start:10:stateful": "read outside its inputs",
    "compare_past_end:10": r"read past the end of input 0, float\[10\]",
    "on_a_worker:16": rf"{WRITE} past the end of output 0, float\[16\].*\n.*{STORE}",
    "scratch_past_end:5": r"write past the end of a scratch tensor, float\[2,3\], at byte 24 of 24",
    "scratch_released:5": rf"{WRITE} {RELEASED}, float\[2,3\], at byte 8",
    "scratch_kept:5": rf"{WRITE} {RELEASED}, float\[2,3\], at byte 4",
    "unset:5": "left output 0, float, unset",
    "one_too_few:1000": r"left output 0, float\[1000\], unwritten at element 999",
    "changed_input:5": r"changed its input 0, float\[5\], in place, first at element 3",
}
# The ways in which an op can run off the device.
MISTAKES |= {
    f"{case}:{way}": MISTAKES[case]
    for case in ("past_end:5", "read_past_end:10")
    for way in ("cpu", "dataset", "folded", "strings")
}
SOUND = ["none:5", "none:5:cpu", "none:5:dataset", "none:5:folded", "never_repeats:5"]


def python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"} | variables,
        capture_output=True,
        text=True,
        timeout=800,
    )


def planted(*cases):
    library = HERE / "libplanted_ops.so"
    if not library.exists():
        assert "TEST_SRCDIR" not in os.environ, f"{library} is missing from the test's data"
        raise unittest.SkipTest(f"needs {library.name}: run this test with tools/bazel")
    return [HERE / "planted_runs.py", library, *cases]


@functools.cache
def all_mistakes():
    arguments = planted(*MISTAKES, *SOUND)
    with tempfile.TemporaryDirectory() as folder:  # The machine may have no addr2line of its own.
        pinned = runfiles.prefix("toolchain") / "bin/llvm-addr2line-22"
        Path(folder, "llvm-addr2line").symlink_to(pinned)
        return python(*CHECK, *arguments, TENON="off", PATH=folder)


class MistakesTest(parameterized.TestCase):
    @parameterized.parameters(MISTAKES.items())
    def test_is_an_error_of_its_op(self, case, pattern):
        self.assertTrue(all_mistakes().stdout, all_mistakes().stderr)
        error = json.loads(all_mistakes().stdout)[case]
        self.assertRegex(error or "", rf"tenon check: Planted\w* \(node culprit\): {pattern}")
        self.assertRegex(error, KERNEL)

    def test_the_program_goes_on_and_fails_in_the_end(self):
        result = all_mistakes()
        errors = json.loads(result.stdout)
        self.assertEqual([errors[case] for case in SOUND], [None] * len(SOUND))
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"tenon check: {len(MISTAKES)} faults in", result.stderr)

    def test_a_report_gives_file_and_line(self):
        lines = (HERE / "planted_ops.cc").read_text().splitlines()
        number = next(i for i, line in enumerate(lines, 1) if "void Store(" in line)
        error = json.loads(all_mistakes().stdout)["past_end:16"]
        self.assertRegex(error, rf"{STORE}\+0x\w+ at \S*planted_ops.cc:{number}\n")

    def test_the_variable_alone_fails_the_program_too(self):
        result = python(*planted("past_end:5"), TENON_CHECK="1")
        self.assertEqual(result.returncode, 1)
        self.assertIn("past the end", json.loads(result.stdout)["past_end:5"])

    @parameterized.parameters(
        ("wild_context:5", signal.SIGSEGV, r"SIGSEGV at address 0x[\s\S]*from: .*planted_ops"),
        ("runaway:16", signal.SIGSEGV, f"{WRITE} past the end of output 0"),
        ("recursion:5", signal.SIGSEGV, r"SIGSEGV .*\n.*\n +at: .*Recurse"),
        ("bus:5", signal.SIGBUS, "SIGBUS"),
        ("illegal:5:cpu", signal.SIGILL, f"SIGILL{KERNEL}"),
    )
    def test_fatal_signal(self, case, number, pattern):
        result = python(*CHECK, *planted(case))
        self.assertRegex(result.stderr, rf"tenon check: Planted \(node culprit\): {pattern}")
        self.assertEqual(result.returncode, 128 + number)

    def test_a_signal_outside_any_op_has_both_stacks(self):
        code = """
            import mmap, resource, tempfile
            import tensorflow as tf

            def read_what_is_gone(file):
                file.truncate(8192)
                mapped = mmap.mmap(file.fileno(), 8192)
                file.truncate(0)
                return mapped[5000]

            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            tf.constant([1.0]) + 1
            read_what_is_gone(tempfile.TemporaryFile())
        """
        result = python("-c", textwrap.dedent(code), TENON_CHECK="1")
        self.assertRegex(
            result.stderr, r"outside any op: SIGBUS at address 0x\w+\n +at: .* in mmap"
        )
        self.assertRegex(result.stderr, r"line \d+ in read_what_is_gone")
        self.assertEqual(result.returncode, -signal.SIGBUS)

    def test_checking_nothing_is_a_failure(self):
        code = "import tensorflow as tf; tf.strings.length('text')"
        result = python("-c", code, TENON_CHECK="1")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "ran on the CPU, unchecked: StringLength\n")
        self.assertIn("no op ran on the device", result.stderr)


class SoundProgramsTest(parameterized.TestCase):
    def script(self, code):
        path = Path(self.enter_context(tempfile.TemporaryDirectory()), "script.py")
        path.write_text(textwrap.dedent(code))
        return path

    def test_arguments_and_status_are_the_scripts(self):
        script = self.script("import sys; print(sys.argv[1:]); sys.exit(7)")
        result = python(*CHECK, script, "--help", "-m", "--", "x")
        self.assertEqual((result.returncode, result.stdout), (7, "['--help', '-m', '--', 'x']\n"))
        result = python(*CHECK, "-m", "script", "-h", PYTHONPATH=str(script.parent))
        self.assertEqual((result.returncode, result.stdout), (7, "['-h']\n"))

    @parameterized.parameters(([],), (["no_such_script.py"],), (["--unknown", "x.py"],))
    def test_wrong_usage(self, arguments):
        self.assertEqual(python(*CHECK, *arguments).returncode, 2)

    def test_no_false_alarm(self):
        code = """
            import tensorflow as tf
            import tensorflow_tenon

            x = tf.random.normal((3, 7, 7, 5))
            with tensorflow_tenon.trace() as trace:
                tf.nn.conv2d(x, tf.ones((3, 3, 5, 9)), 1, "SAME")
                tf.function(lambda x: tf.tanh(x) + 1, jit_compile=True)(tf.cast(x, tf.float64))
                tf.function(lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: x, lambda: -x))(x)
                tf.transpose(tf.raw_ops.Empty(shape=[40, 50], dtype=tf.float32))
                tf.raw_ops.InplaceAdd(x=x, i=[0], v=x[:1])
                tf.compat.v1.nn.fused_batch_norm(x, tf.ones(5), tf.ones(5))
                tf.numpy_function(lambda x: x + 1, [x], tf.float32)
            assert trace.routes("Conv2D") == {"tuned"}, trace
            assert "xla" in {record.route for record in trace.ops}, trace

            # More tensors than the kernel allows mappings.
            with open("/proc/sys/vm/max_map_count") as file:
                limit = int(file.read())
            if limit < 100_000:
                assert len(tf.unstack(tf.ones((limit, 3)))) == limit
        """
        result = python(*CHECK, self.script(code))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"tenon check: 0 faults in \d+ runs")

    def test_no_false_alarm_in_training(self):
        code = """
            from tensorflow_tenon._bench import subjects

            for name in ("train-mlp", "train-convnet"):
                subjects.load(name, 1, "tensorflow").run(lambda times: len(times) > 2)
        """
        result = python(*CHECK, self.script(code))
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"tenon check: 0 faults in \d{3,} runs")

"""What the doctor finds by running things: plugins, op libraries, models and the environment."""

import importlib.metadata
import json
import platform
import unittest
import zipfile

from absl.testing import parameterized

from tests.doctor import doctor_runs
from tests.doctor.doctor_runs import FRAMEWORK, TENSORFLOW, built, doctor

FAULTY = "tests/doctor/libmini_faulty.so"
needs_mini = unittest.skipIf(
    any(TENSORFLOW.parent.glob("tensorflow*-2.21.*-info")), "MINI has no variables in 2.21"
)

MODEL = """
    meta_graphs { graph_def {
      node { name: "sum" op: "AddV2" }
      node { name: "call" op: "outer" }
      library {
        function { signature { name: "outer" } node_def { name: "call" op: "inner" } }
        function { signature { name: "inner" } node_def { name: "deep" op: "NobodysOp" } }
      }
    } }
"""


class PluginTest(doctor_runs.DoctorTest):
    @needs_mini
    def test_sound_plugin(self):
        report = doctor(built("examples/minimal_device/libmini.so"), MINI_DELAY_US="200")
        self.assert_finds(report)
        self.assertEqual(report["facts"]["callbacks of libmini.so"], "driven on MINI:0")
        self.assertIn("variable on MINI:0", report["facts"])
        self.assertStartsWith(report["facts"]["ops on MINI:0"], "1 of ")

    @parameterized.parameters(
        (
            "missing overlong lowercase",
            ("missing-field", "SP_StreamExecutor", "memset32 is not set"),
            ("struct-size", "past the end of SP_StreamExecutor"),
            ("platform-name", "'mini'"),
        ),
        (
            "misaligned unsized no_usage short_copy early_event no_wait",
            ("alignment", "host_memory_allocate .* 256"),
            ("allocation-size", "asked for 100 bytes, size is 0"),
            ("memory-usage", "returned False"),
            ("copy", r"\A.*\nsync_memcpy_htod, then memcpy_dtod, then \w+: byte 0 of 1 .*\Z"),
            ("order", "get_event_status"),
            ("order", "wait_for_event"),
        ),
        ("crashing_fill", ("crash", "`mem_zero` crashed .Segmentation fault")),
    )
    def test_broken_callbacks(self, faults, *expected):
        self.assert_finds(doctor(built(FAULTY), MINI_FAULTS=faults), *expected)

    def test_callbacks_out_of_order(self):
        first = doctor(built(FAULTY), MINI_FAULTS="early_callback")["findings"][0]
        self.assertStartsWith(first["cause"], "host_callback lets later work overtake")

    def test_hang(self):
        report = doctor("--timeout=10", built(FAULTY), MINI_FAULTS="hang")
        self.assert_finds(report, ("hang", "`create_stream` hung for 10 s"))

    @needs_mini
    def test_broken_kernels(self):
        self.assert_finds(
            doctor(built(FAULTY), MINI_FAULTS="kernels"),
            ("duplicate-registration", r"\nElu on MINI\Z"),
            ("kernel", r"Relu on MINI:0 differs.*\n-[\d.]+ at \[\d, \d\], and on the CPU 0\n"),
            ("crash", "`run Tanh on MINI:0` crashed"),
        )

    @needs_mini
    def test_damaged_handle(self):
        report = doctor(built("tests/doctor/libmini_scribbled_handle.so"))
        self.assert_finds(report, ("crash", "a variable on MINI:0` crashed"))

    def test_tenons_own_wheel(self):
        path = self.folder / f"tensorflow_tenon-0-py3-none-manylinux2014_{platform.machine()}.whl"
        with zipfile.ZipFile(path, "w") as archive:
            for file in importlib.metadata.files("tensorflow-tenon"):
                if file.suffix == ".so":
                    archive.write(file.locate(), str(file))
        report = doctor(path)
        self.assert_finds(report)
        self.assertGreater(int(report["facts"]["ops on TENON:0"].split()[0]), 100)


class OpsTest(doctor_runs.DoctorTest):
    def test_op_that_tensorflow_has_already(self):
        source = """
            #include "tensorflow/c/ops.h"
            auto* builder = TF_NewOpDefinitionBuilder("Relu");
            int done = (TF_RegisterOpDefinition(builder, TF_NewStatus()), 0);
        """
        report = doctor(self.compile("a.so", source, *FRAMEWORK))
        self.assert_finds(report, ("duplicate-registration", "load a.so", "Relu"))

    def test_stripped_plugin_that_registers_nothing(self):
        source = """
            extern "C" void TF_RegisterKernelBuilder();
            extern "C" void TF_InitKernel() { TF_RegisterKernelBuilder(); }
        """
        report = doctor(self.compile("a.so", source, "-fvisibility=hidden", "-s", *FRAMEWORK))
        self.assert_finds(report, ("no-entry-point", "it loaded, and added nothing"))

    def test_versions_of_a_model_with_an_op_library(self):
        source = """
            #include "tensorflow/c/ops.h"
            auto* builder = TF_NewOpDefinitionBuilder("OurOp");
            int done = (TF_RegisterOpDefinition(builder, TF_NewStatus()), 0);
        """
        library = self.compile("a.so", source, "-fvisibility=hidden", *FRAMEWORK)
        ours = MODEL.replace("NobodysOp", "OurOp")
        self.write({"1/saved_model.pbtxt": ours, "2/saved_model.pbtxt": MODEL}, "model")
        result = doctor_runs.command("--json", self.folder / "model", library)
        model, ops = json.loads(result.stdout)["reports"]
        self.assert_finds(ops)
        self.assert_finds(model, ("unknown-op", r"\A2: .*NobodysOp\nnode deep in inner"))
        self.assertEqual(model["facts"]["loaded first"], "a.so")
        self.assertEqual(model["facts"]["1: kinds of op"], "2")

    def test_truncated_model(self):
        (self.folder / "saved_model.pb").write_bytes(b"\x08\x01\x12\x7f\x0a")
        result = doctor_runs.command(self.folder)
        self.assertEqual(result.stdout, f"{self.folder}: is a damaged or truncated SavedModel\n")


class EnvironmentTest(doctor_runs.DoctorTest):
    def test_healthy(self):
        report = doctor()
        self.assert_finds(report)
        self.assertEqual(report["facts"]["MatMul on TENON:0"], "correct, by the tuned route")
        self.assertRegex(report["facts"]["ABI"], r"ABI=1, absl lts_\d+, protobuf \d+\.\d+")
        self.assertIn(report["facts"]["instruction set"], ["sse2", "avx2", "avx512", "neon", "sve"])
        self.assertEndsWith(report["facts"]["plugin 1"], "libtenon_loader.so")

    def test_why_the_device_is_absent(self):
        self.assert_finds(doctor(TENON="maybe"), ("device-absent", "TENON=maybe is not one of"))

    def test_the_plugin_that_breaks_the_import(self):
        self.compile("plugins/a_sound.so", 'extern "C" void TF_InitKernel() {}')
        self.compile("plugins/b_broken.so", doctor_runs.OLD_ABSL, "-Wl,-z,now", *FRAMEWORK)
        self.write(doctor_runs.metadata("zen", ["plugins/b_broken.so"]))
        report = doctor(TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(self.folder / "plugins"))
        self.assert_finds(
            report,
            ("absl-release", r"b_broken.so .*\nneeds +absl::lts_20230802::Mutex::Lock"),
            ("breaks-import", "b_broken.so breaks `import tensorflow`", "undefined symbol"),
        )
        self.assertStartsWith(
            report["verdict"]["cause"],
            "zen 1.0 breaks `import tensorflow`: it was built for TensorFlow 2.16 to 2.19, and",
        )
        self.assertEndsWith(report["verdict"]["command"], " -m pip uninstall zen")

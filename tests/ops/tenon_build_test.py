"""The `tenon` command, `tenon build`, and the page that teaches it."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from absl.testing import parameterized

from tensorflow_tenon._cli import build_hints
from tensorflow_tenon._doctor import elf, installed

ROOT = Path(__file__).absolute().parents[2]
PAGE = ROOT / "docs/writing-an-op.md"
SCRIPTS = Path(sys.executable).parent

KERNEL = """
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_base.h"
using namespace tensorflow;
"""
# Each row of the porting table as code, before and after. The last ends the compilation.
PORTED = [
    ("Status A() { return %s; }", "Status::OK()", "absl::OkStatus()"),
    ("auto B(Status s) { return s.%s(); }", "error_message", "message"),
    (
        'Status C() { return %s"x"); }',
        "Status(error::INVALID_ARGUMENT, ",
        "absl::InvalidArgumentError(",
    ),
    ("bool D(Status s) { return %s::IsNotFound(s); }", "errors", "absl"),
    ("struct E { mutex m; void F() %sEXCLUSIVE_LOCKS_REQUIRED(m); };", "", "TF_"),
    ("struct G : ResourceBase { string DebugString() %s override; };", "", "const"),
    ("void H(Tensor t) { t.flat<%s>(); }", "string", "tstring"),
    ("auto I(StringPiece piece) { return %s; }", "piece.ToString()", "std::string(piece)"),
    ("void J() { %s t; }", "PersistentTensor", "Tensor"),
    ('#include "%sEigen/Core"', "third_party/eigen3/", ""),
]
ENTRY_POINTS = """
#include "tensorflow/c/experimental/grappler/grappler.h"
#include "tensorflow/c/experimental/pluggable_profiler/pluggable_profiler.h"
#include "tensorflow/c/experimental/stream_executor/stream_executor.h"
#include "tensorflow/core/common_runtime/next_pluggable_device/c/plugin_c_api.h"
void SE_InitPlugin(SE_PlatformRegistrationParams* const, TF_Status* const) {}
void TF_InitGraph(TP_OptimizerRegistrationParams*, TF_Status*) {}
void TF_InitProfiler(TF_ProfilerRegistrationParams*, TF_Status*) {}
void TF_InitKernel() {}  // No header here declares it.
const TFNPD_Api* TFNPD_InitPlugin(TFNPD_PluginParams*, TF_Status*) { return nullptr; }
const PJRT_Api* GetPjrtApi() { return nullptr; }
extern "C" void Helper() {}
"""


class BuildTest(parameterized.TestCase):
    def setUp(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def shell(self, script, **variables):
        path = f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        return subprocess.run(
            ["/bin/sh", "-ec", script],
            cwd=self.folder,
            env=os.environ | {"PATH": path} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def require_compiler(self):
        if not any(map(shutil.which, ["clang++", "c++", "g++"])):
            self.skipTest("there is no C++ compiler on the PATH")

    def compiler(self, name):
        """Returns a value for CXX: the machine's g++, or the pinned clang."""
        if name == "g++":
            if not shutil.which(name):
                self.skipTest("there is no g++ on the PATH")
            return name
        if "TEST_SRCDIR" not in os.environ and not (ROOT / "../toolchain/prefix").exists():
            self.skipTest("needs the pinned clang: run this test with tools/bazel")
        prefix = (ROOT / "../toolchain/prefix").read_text().strip()
        triple = f"{platform.machine()}-conda-linux-gnu"
        return shlex.join(
            [
                *(f"{prefix}/bin/clang++-22", "--no-default-config", f"--target={triple}"),
                f"--gcc-install-dir={prefix}/lib/gcc/{triple}/14.3.0",
                *(f"--sysroot={prefix}/{triple}/sysroot", "-fuse-ld=lld"),
            ]
        )

    def build(self, source, compiler, flags=""):
        (self.folder / "a.cc").write_text(source)
        return self.shell(f"tenon build a.cc -o a.so -- {flags}", CXX=self.compiler(compiler))


class PluginTest(BuildTest):
    @parameterized.parameters("g++", "clang++")
    def test_entry_points_alone_are_exported(self, compiler):
        result = self.build(ENTRY_POINTS, compiler)
        self.assertEqual((result.returncode, result.stdout), (0, ""))
        self.assertCountEqual(
            [name for name in elf.read(self.folder / "a.so").exported if name[0] != "_"],
            re.findall(r"^(?:void|const \w+\*) (\w+)", ENTRY_POINTS, re.M),
        )

    @parameterized.parameters(
        ("namespace n { void TF_InitKernel() {} }", "never call a.so: n::TF_InitKernel"),
        ('extern "C" void TF_InitKernel(int) {}', "hint: An entry point must have the parameters"),
    )
    def test_an_entry_point_out_of_reach_fails_the_build(self, source, message):
        result = self.build(source, "clang++")
        self.assertIn(message, result.stdout)
        self.assertEqual(result.returncode, 1)


class PortingTest(BuildTest):
    @parameterized.parameters("g++", "clang++")
    def test_old_spellings(self, compiler):
        *lines, fatal = [code % old for code, old, _ in PORTED]
        lines += ["void K(OpKernelContext* c, Tensor* t) { c->allocate_temp(DT_FLOAT, {}, &t); }"]
        # Colour, as on a terminal, must not hide an error from the hints.
        results = [
            self.build(source, compiler, "-fdiagnostics-color=always")
            for source in (KERNEL + "\n".join(lines), fatal)
        ]
        self.assertEqual([result.returncode for result in results], [1, 1])
        first, second = (re.findall("hint: (.*)", result.stdout) for result in results)
        *expected, last = [f"For {port.old}, write {port.new}." for port in build_hints.PORTS]
        if installed.tensorflow().release == "2.21":  # It still has these.
            expected = [hint for hint in expected if "errors::IsNotFound" not in hint]
        self.assertEqual((first[:-1], second), (expected, [last]))
        self.assertStartsWith(first[-1], "allocate_temp writes through its pointer")

    def test_ported_code_builds_with_one_warning_for_the_wild_pointer(self):
        lines = [code % new for code, _, new in PORTED]
        lines += [
            "void K(OpKernelContext* c) {",
            "  Tensor* scratch;",
            "  OP_REQUIRES_OK(c, c->allocate_temp(DT_FLOAT, {}, scratch));",
            '  OP_REQUIRES(c, c->num_inputs() < string("a").size(), errors::InvalidArgument("a"));',
            "}",
        ]
        result = self.build(KERNEL + "\n".join(lines), "g++")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertEqual(re.findall(r"\[-W(.*)\]", result.stdout), ["uninitialized"])
        self.assertRegex(result.stdout, r"\ntenon build: hint: allocate_temp writes .*\n\Z")


class HintTest(BuildTest):
    @parameterized.parameters("g++", "clang++")
    def test_wild_pointer_is_the_only_warning(self, compiler):
        source = """
            struct Tensor;
            Tensor* last;
            [[deprecated]] __attribute__((noinline)) void allocate_temp(Tensor* t) { last = t; }
            void Compute() { Tensor* scratch; allocate_temp(scratch); }
        """
        result = self.build(source, compiler)
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertEqual(re.findall(r"\[-W(.*)\]", result.stdout), ["uninitialized"])
        self.assertIn("hint: allocate_temp writes through its pointer", result.stdout)

    def test_old_spelling_is_hinted_only_in_an_error(self):
        source = "struct Status {};\n#warning GUARDED_BY\nStatus s = Status::OK();"
        hints = re.findall("hint: (.*)", self.build(source, "g++").stdout)
        self.assertEqual(hints, ["For `Status::OK()`, write `absl::OkStatus()`."])

    def test_the_page_has_every_port(self):
        rows = [f"| {port.old} | {port.new} |" for port in build_hints.PORTS]
        self.assertIn("\n".join(rows), PAGE.read_text())

    @parameterized.parameters(
        ("k.cu", "__global__ void K() {}", 1),
        ("k.cu.cc", "#if GOOGLE_CUDA\n__global__ void K() {}\n#endif", 0),
        ("k.cc", '#include "third_party/gpus/cuda/include/cuda.h"', 1),
    )
    def test_cuda_source(self, name, source, status):
        (self.folder / name).write_text(source)
        result = self.shell(f"tenon build {name} -o a.so", CXX=self.compiler("g++"))
        self.assertRegex(result.stdout, r"hint: CUDA sources need nvcc(.*\n)+ +nvcc .*-DNDEBUG")
        self.assertEqual(result.returncode, status)


class CommandTest(BuildTest):
    def test_the_page_gives_a_tested_op(self):
        self.require_compiler()
        page = PAGE.read_text()
        for name, text in re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", page, re.M | re.S):
            (self.folder / name).write_text(text)
        result = self.shell("".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)))
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertRegex(result.stdout, r"OK \] SoftClipTest.test_values_on_the_device")

    def test_a_missing_symbol_fails_the_build_and_flags_reach_the_compiler(self):
        self.require_compiler()
        (self.folder / "a.cc").write_text("int NAME(); int value = NAME();")
        result = self.shell("tenon build a.cc -o a.so -- -DNAME=Nowhere")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "undefined.*Nowhere")
        self.assertFalse((self.folder / "a.so").exists())

    @parameterized.parameters(
        ("tenon", 2, "usage: tenon COMMAND"),
        ("tenon --help", 0, "build +Compile"),
        ("tenon --version", 0, r"^\d+\.\d+\.\d+"),
        ("tenon bild", 2, "no command 'bild'"),
        ("tenon build --help", 0, "--output"),
        ("tenon build --fast", 2, "Unknown command line flag 'fast'"),
        ("tenon build -g a.cc -o a.so", 2, "flag 'g'.*\nThe compiler's flags go after `--`"),
        ("tenon build a.cc -o a.so -DX=1", 2, "The compiler's flags go after `--`"),
        ("tenon build a.cc", 2, "with -o"),
        ("tenon build b.cc -o b.so", 1, "no file b.cc"),
        ("tenon build a.cc -o ./a.cc", 1, "would overwrite a.cc"),
        ("CXX=nothing++ tenon build a.cc -o a.so", 1, r"CXX names nothing\+\+"),
        ("CXX= PATH=. $(command -v tenon) build a.cc -o a.so", 1, r"no C\+\+ compiler"),
        ("CXX='env cc' tenon build a.cc -o a.so --dry_run", 0, r"^env cc -std=c\+\+17 .* a.so$"),
    )
    def test_answers(self, command, status, message):
        (self.folder / "a.cc").touch()
        result = self.shell(command)
        self.assertRegex(result.stdout, message)
        self.assertEqual(result.returncode, status)

    def test_runs_beside_a_tensorflow_that_cannot_be_imported(self):
        (self.folder / "a.cc").touch()
        (self.folder / "tensorflow.py").write_text("raise SystemExit(99)")
        self.assertEqual(self.shell("tenon --help", PYTHONPATH=".").returncode, 0)
        result = self.shell("tenon build a.cc -o a.so", PYTHONPATH=".")
        self.assertEqual(result.returncode, 1)
        self.assertIn("has no C++ headers", result.stdout)

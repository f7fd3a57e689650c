"""What the doctor finds by reading files, on libraries that are built here with each fault."""

import dataclasses
import importlib.util
import platform
import random
import struct
import zipfile
from pathlib import Path
from unittest import mock

from absl.testing import parameterized
from elftools.elf.elffile import ELFFile

from tensorflow_tenon._doctor import files, wheel
from tests.doctor import doctor_runs
from tests.doctor.doctor_runs import FRAMEWORK

STATUS = 'extern "C" void* TF_NewStatus(); void* F() { return TF_NewStatus(); }'
STRING = """
    #include <string>
    namespace tensorflow { struct DeviceFactory { static void* GetFactory(const std::string&); }; }
    void* F(const std::string& type) { return tensorflow::DeviceFactory::GetFactory(type); }
"""
CORD = """
    #include "absl/strings/cord.h"
    void F(absl::Cord& cord, std::string text) { cord.Append(std::move(text)); }
"""
STD_VIEW = """
    #include "absl/base/config.h"
    namespace absl { ABSL_NAMESPACE_BEGIN class string_view {}; ABSL_NAMESPACE_END }
    namespace tensorflow {
    struct DeviceNameUtils {
      static bool IsSameAddressSpace(absl::string_view, absl::string_view);
    };
    }
    bool F() { return tensorflow::DeviceNameUtils::IsSameAddressSpace({}, {}); }
"""
PROTOBUF = """
    namespace google::protobuf {
    struct DescriptorPool { static void* generated_pool(); };
    void* DescriptorPool::generated_pool() { return nullptr; }
    __attribute__((visibility("default"))) void ShutdownProtobufLibrary();
    }
    extern "C" void TF_InitKernel() { google::protobuf::ShutdownProtobufLibrary(); }
"""
NATIVE_TAG = f"manylinux2014_{platform.machine()}"
OTHER = "aarch64" if platform.machine() == "x86_64" else "x86_64"


def examine(path):
    """In this process, which reads TensorFlow's symbols once for all the tests."""
    return dataclasses.asdict(files.examine(str(path), static=True, seconds=60))


class LibraryTest(doctor_runs.DoctorTest):
    @parameterized.named_parameters(("c", STATUS), ("string", STRING), ("nothing", "int x;"))
    def test_sound_library(self, source):
        self.assert_finds(examine(self.compile("a.so", source, *FRAMEWORK)))

    @parameterized.named_parameters(
        (
            "cxx11_abi",
            STRING,
            ["-D_GLIBCXX_USE_CXX11_ABI=0"],
            "cxx11-abi",
            r"needs +tensorflow::DeviceFactory::GetFactory\(std::string const&\)\n"
            r"nearest tensorflow::DeviceFactory::GetFactory\(std::__cxx11::string const&\)",
        ),
        # Before release 18, clang mangled as gcc does.
        (
            "compiler",
            CORD,
            ["-fclang-abi-compat=17", "-l:libstdc++.a"],
            "compiler",
            "needs .*Cord::Append",
        ),
        ("standard", STD_VIEW, [], "cxx-standard", r"absl::\w+::string_view.*\n.*std::string_view"),
        (
            "absl",
            "namespace absl { inline namespace lts_20230802 { struct Mutex { void AssertHeld() "
            "const; }; } } void F(absl::Mutex& m) { m.AssertHeld(); }",
            [],
            "absl-release",
            r"absl lts_20230802.*\n.*\nnearest absl::lts_\d+::Mutex::AssertHeld\(\) const",
        ),
        (
            "protobuf",
            "namespace google::protobuf { struct MessageLite { bool ParseFromString(int); }; }"
            "void F(google::protobuf::MessageLite& m) { m.ParseFromString(0); }",
            [],
            "protobuf-release",
            "nearest google::protobuf::MessageLite::ParseFromString",
        ),
        (
            "release",
            'extern "C" void TF_NewStatuses(); void F() { TF_NewStatuses(); }',
            [],
            "tensorflow-release",
            "needs +TF_NewStatuses\nnearest TF_NewStatus",
        ),
        ("own", "void Gone(int); void F() { Gone(1); }", [], "undefined-symbol", r"Gone\(int\)"),
        ("protobuf_copy", PROTOBUF, [], "second-protobuf", "exports .*generated_pool"),
        ("hidden_protobuf", PROTOBUF, ["-fvisibility=hidden"], "second-protobuf", "holds"),
        (
            "framework_copy",
            "namespace tensorflow { struct OpRegistry { static void Global(); };"
            "void OpRegistry::Global() {} }",
            [],
            "bundled-framework",
            "OpRegistry::Global",
        ),
        (
            "static_tls",
            "__thread char data[4096]; char* F() { return data; }",
            ["-ftls-model=initial-exec"],
            "static-tls",
            "4,096 bytes",
        ),
    )
    def test_fault(self, source, flags, code, pattern):
        library = self.compile("a.so", source, *flags, *FRAMEWORK)
        self.assert_finds(examine(library), (code, pattern))

    def test_ordinary_thread_local_data_is_no_fault(self):
        self.assert_finds(examine(self.compile("a.so", "__thread char d[4096]; char* p = d;")))

    def test_framework_not_linked(self):
        report = examine(self.compile("a.so", STATUS))
        self.assert_finds(report, ("not-linked", "libtensorflow_framework.so.2", "TF_NewStatus"))

    def test_missing_dependency_as_a_chain(self):
        inner = self.compile("libinner.so", "void G() {}")
        self.compile("libouter.so", "void G(); void H() { G(); }", "-linner")
        library = self.compile(
            "a.so", "void H(); void F() { H(); }", "-louter", "-Wl,-rpath,$ORIGIN"
        )
        inner.unlink()
        chain = r"a.so -> libouter.so -> libinner.so \(not found\)"
        self.assert_finds(examine(library), ("missing-dependency", chain))

    def test_glibc_too_new(self):
        (self.folder / "versions").write_text("GLIBC_2.99 { global: cos; };")
        flags = ["-Wl,-soname,libm.so.6,--version-script=versions"]
        self.compile("libfuture.so", 'extern "C" double cos(double) { return 1; }', *flags)
        source = 'extern "C" double cos(double); double F(double x) { return cos(x); }'
        report = examine(self.compile("a.so", source, "-lfuture"))
        self.assert_finds(report, ("glibc", "GLIBC_2.99 of libm.so.6"))

    def test_another_architecture_is_still_read(self):
        flags = ["-D_GLIBCXX_USE_CXX11_ABI=0"]
        report = examine(self.compile("a.so", STRING, *flags, architecture=OTHER))
        self.assert_finds(report, ("architecture", f"is for {OTHER}"), ("cxx11-abi", "GetFactory"))

    def test_hash_tables_of_another_architecture_raise_no_alarm(self):
        source = """
            #include "absl/container/flat_hash_set.h"
            void F(absl::flat_hash_set<int>& set) { set.insert(1); }
        """
        report = examine(self.compile("a.so", source, architecture=OTHER))
        self.assert_finds(report, ("architecture",), ("not-linked", "container_internal"))

    def test_published_libraries_raise_no_alarm(self):
        for package in ("numpy", "h5py", "ml_dtypes", "tensorflow_tenon"):
            with self.subTest(package):
                report = examine(Path(importlib.util.find_spec(package).origin).parent)
                self.assertNotStartsWith(report["facts"]["libraries"], "0")
                self.assertEmpty([f for f in report["findings"] if f["severity"] == "fault"])

    def test_damage_never_raises(self):
        path = self.compile("a.so", STATUS, *FRAMEWORK)
        whole, generator = path.read_bytes(), random.Random(0)
        with path.open("rb") as file:
            tables = ELFFile(file)["e_shoff"]
        codes = set()
        for number in range(40):
            damaged = bytearray(whole)
            for _ in range(8):
                low, high = generator.choice([(4, 1500), (tables, len(whole))])
                damaged[generator.randrange(low, high)] = generator.randrange(256)
            (copy := self.folder / f"{number}.so").write_bytes(damaged)
            codes.update(finding["code"] for finding in examine(copy)["findings"])
        self.assertIn("unreadable", codes)


class WheelTest(doctor_runs.DoctorTest):
    def wheel(self, members, tag=NATIVE_TAG):
        path = self.folder / f"x-1-py3-none-{tag}.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data.read_bytes() if isinstance(data, Path) else data)
        return path

    @parameterized.parameters((65536, []), (4096, [("page-size", "alignment 0x1000")]))
    def test_pages_of_an_arm_wheel(self, size, expected):
        flag = f"-Wl,-z,max-page-size={size}"
        library = self.compile("a.so", "int x = 1;", flag, architecture="aarch64")
        path = self.wheel({"x/a.so": library}, "manylinux2014_aarch64")
        self.assert_finds(examine(path), *expected)

    def test_member_of_the_wrong_architecture(self):
        path = self.wheel({"x/a.so": self.compile("a.so", "int x;", architecture=OTHER)})
        self.assert_finds(examine(path), ("architecture", "x/a.so"))

    def test_glibc_newer_than_the_name_promises(self):
        source = "#include <time.h>\nvoid F(timespec* t) { clock_gettime(0, t); }"
        path = self.wheel(
            {"a.so": self.compile("a.so", source)}, f"manylinux1_{platform.machine()}"
        )
        self.assert_finds(examine(path), ("glibc", "GLIBC_2.17.*promises glibc 2.5"))

    def test_framework_bundled_by_auditwheel(self):
        name = "libtensorflow_framework-1a2b3c4d.so.2"
        copy = self.compile(name, 'extern "C" void TF_NewStatus() {}', f"-Wl,-soname,{name}")
        library = self.compile("a.so", STATUS, f"-l:{name}", "-Wl,-rpath,$ORIGIN/../x.libs")
        report = examine(self.wheel({"x/a.so": library, f"x.libs/{name}": copy}))
        self.assert_finds(report, ("bundled-framework", "x/a.so"), ("bundled-framework", "x.libs"))

    def test_limits(self):
        with mock.patch.object(wheel, "MOST_MEMBERS", 2):
            report = examine(self.wheel(dict.fromkeys("abc", "")))
        self.assert_finds(report, ("unreadable", "has 3 members; the limit is 2"))
        path = self.wheel({"a": "a", "b": "b"})
        data = bytearray(path.read_bytes())
        for at in (data.index(b"PK\1\2"), data.rindex(b"PK\1\2")):
            struct.pack_into("<I", data, at + 24, 3 << 30)  # The size that the member declares.
        path.write_bytes(data)
        self.assert_finds(examine(path), ("unreadable", "unpacks to 6,442,450,944 bytes"))

    def test_member_outside_the_wheel(self):
        self.assert_finds(examine(self.wheel({"../a.so": ""})), ("unreadable", "outside"))


class CommandTest(doctor_runs.DoctorTest):
    def test_each_unreadable_file_gets_one_line(self):
        cases = {
            "empty.so": (b"", "is empty"),
            "text.so": (b"hello", "is not a shared library, a wheel or a SavedModel"),
            "mac.so": (b"\xcf\xfa\xed\xfe" + bytes(99), "is a macOS library"),
            "cut.so": (self.compile("a.so", "int x;").read_bytes()[:2000], "is truncated"),
            "cut.whl": (b"PK\3\4", "is a damaged or truncated wheel"),
        }
        for name, (data, _) in cases.items():
            (self.folder / name).write_bytes(data)
        result = doctor_runs.command(*(self.folder / name for name in cases))
        self.assertEqual((result.returncode, result.stderr), (1, ""))
        for line, (name, (_, cause)) in zip(result.stdout.splitlines(), cases.items(), strict=True):
            self.assertStartsWith(line, f"{self.folder / name}: {cause}")

    @parameterized.parameters("--unknown", "--timeout=0", "no/such/file")
    def test_wrong_usage(self, argument):
        self.assertEqual(doctor_runs.command(argument).returncode, 2)

    def test_static_runs_no_code(self):
        mark = self.folder / "ran"
        source = f'#include <stdio.h>\nFILE* file = fopen("{mark}", "w");'
        self.assert_finds(doctor_runs.doctor("--static", self.compile("a.so", source)))
        self.assertFalse(mark.exists())
        self.assertIn("RUNS THE LIBRARY'S CODE", doctor_runs.command("--help").stdout)

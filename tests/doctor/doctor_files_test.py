"""What the doctor finds by reading files, on libraries that are built here with each fault."""

import importlib.util
import platform
import random
import struct
from pathlib import Path
from unittest import mock

from absl.testing import parameterized
from elftools.elf.elffile import ELFFile

from tensorflow_tenon._doctor import installed, wheel
from tests.doctor import doctor_runs
from tests.doctor.doctor_runs import FRAMEWORK, examine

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
    extern "C" __attribute__((visibility("default"))) void TF_InitKernel();
    void TF_InitKernel() { google::protobuf::ShutdownProtobufLibrary(); }
"""
PROTOBUF_ALONE = """
    namespace google::protobuf {
    struct DescriptorPool { static void* generated_pool(); };
    void* DescriptorPool::generated_pool() { return nullptr; }
    }
    void Helper() {}
"""
ORIGIN = "-Wl,-rpath,$ORIGIN"
PLUGIN = 'extern "C" void TF_InitKernel() {}'
OTHER = "aarch64" if platform.machine() == "x86_64" else "x86_64"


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


class SecondProtobufTest(doctor_runs.DoctorTest):
    def severities(self, report):
        return [finding["severity"] for finding in report["findings"]]

    def test_library_that_does_not_link_the_framework(self):
        for more, severity in [(PLUGIN, "fault"), ("", "warning")]:
            report = examine(self.compile(f"{severity}.so", PROTOBUF_ALONE + more))
            self.assert_finds(report, ("second-protobuf", "it exports .*generated_pool"))
            self.assertEqual(self.severities(report), [severity])

    @parameterized.parameters(
        ("libhelper.so", "its dependency libhelper.so exports"),
        ("libprotobuf.so.32", r"\nit needs libprotobuf.so.32\Z"),
    )
    def test_copy_in_a_dependency(self, name, evidence):
        self.compile(name, PROTOBUF_ALONE)
        source = STATUS + "void Helper(); void G() { Helper(); }"
        report = examine(self.compile("a.so", source, f"-l:{name}", *FRAMEWORK, ORIGIN))
        self.assert_finds(report, ("second-protobuf", evidence))
        self.assertEqual(self.severities(report), ["fault"])

    def test_hidden_copy_in_a_plugin_is_no_fault(self):
        source = f"#pragma GCC visibility push(hidden)\n{PROTOBUF_ALONE}\n"
        source += f"#pragma GCC visibility pop\n{PLUGIN}"
        self.assert_finds(examine(self.compile("a.so", source, *FRAMEWORK)))

    @parameterized.named_parameters(
        ("as_in_zentf", 0, "", False),
        ("of_another_release", 200, "", True),
        ("with_cxx_kernels", 0, "_ZN10tensorflow8OpKernelD2Ev", True),
    )
    def test_whole_copy(self, strangers, imported, is_fault):
        framework = installed.tensorflow().libraries[installed.FRAMEWORK]
        names = [name for name in framework.exported if name.startswith("_ZN6google8protobuf")]
        names += [f"_ZN6google8protobuf7Gone{number:03}Ev" for number in range(strangers)]
        source = "".join(f'extern "C" {{ int {name}; }}' for name in names) + PLUGIN
        source += f'extern "C" void {imported}(); void G() {{ {imported}(); }}' * bool(imported)
        report = examine(self.compile("a.so", source, *FRAMEWORK))
        self.assert_finds(report, *[("second-protobuf",)] * is_fault)


class EntryPointTest(doctor_runs.DoctorTest):
    @parameterized.parameters(
        (PLUGIN, ["-fvisibility=hidden"], "hidden-entry-point", "TF_InitKernel is hidden"),
        (
            PLUGIN + 'extern "C" __attribute__((visibility("hidden"))) void SE_InitPlugin() {}',
            [],
            "hidden-entry-point",
            r"it\nSE_InitPlugin is hidden\Z",
        ),
        ("void TF_InitGraph(int) {}", ["-s"], "hidden-entry-point", r"\(int\) has C\+\+ linkage"),
        ("namespace n { void TF_InitKernel() {} }", [], "hidden-entry-point", "n::TF_InitKernel"),
        (PLUGIN, ["-fvisibility=hidden", "-s"], "no-entry-point", "exports no symbol"),
    )
    def test_dead_plugin(self, source, flags, code, pattern):
        library = self.compile("a.so", source, *flags)
        self.assert_finds(examine(library), (code, pattern))
        self.assert_finds(examine(self.wheel({"tensorflow-plugins/a.so": library})), (code,))

    def test_entry_point_may_call_its_namesake(self):
        source = "namespace n { void TF_InitKernel() {} }" + PLUGIN
        self.assert_finds(examine(self.compile("a.so", source)))


class WheelTest(doctor_runs.DoctorTest):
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

    @parameterized.parameters(
        ("GLIBCXX_3.4.19", "manylinux2014", False),
        ("GLIBCXX_3.4.21", "manylinux2014", True),
        ("CXXABI_1.3.9", "manylinux_2_17", True),
        ("GLIBCXX_3.4.21", "manylinux_2_28", False),
        ("GLIBCXX_3.4.26", "manylinux_2_27", True),
        ("GLIBCXX_3.4.26", "linux", False),
    )
    def test_cxx_runtime_newer_than_the_tag_allows(self, version, tag, is_false):
        (self.folder / "versions").write_text(f"{version} {{ global: __cxa_rethrow; }};")
        flags = ["-nostdlib", "-Wl,-soname,libstdc++.so.6,--version-script=versions"]
        self.compile("libnewer.so", 'extern "C" void __cxa_rethrow() {}', *flags)
        source = 'extern "C" void __cxa_rethrow(); void F() { __cxa_rethrow(); }'
        members = {"a.so": self.compile("a.so", source, "-lnewer")}
        report = examine(self.wheel(members, f"{tag}_{platform.machine()}"))
        self.assert_finds(report, *[("wheel-tag", f"{version} of libstdc")] * is_false)

    @parameterized.parameters("A.WHL", "download", "X-1-PY3-NONE-MANYLINUX2014_AARCH64.WHL")
    def test_renamed_wheel_keeps_its_tags(self, name):
        library = self.compile("a.so", "int x;", architecture="x86_64")
        path = self.wheel({"x/a.so": library}, "manylinux2014_aarch64")
        report = examine(path.rename(self.folder / name))
        self.assert_finds(report, ("architecture", "it is for x86_64, not aarch64"))

    def test_optional_back_end(self):
        self.compile("libvendor.so", "void G() {}")
        back_end = self.compile("b.so", "void G(); void F() { G(); }", "-lvendor")
        module = 'extern "C" void PyInit_x() {}'
        for members, severity in [
            ({"x.so": self.compile("apart.so", module), "b.so": back_end}, "warning"),
            ({"x.so": self.compile("x.so", module, "-l:b.so", ORIGIN), "b.so": back_end}, "fault"),
            ({"x.so": self.compile("op.so", PLUGIN, "-lvendor")}, "fault"),
            ({"b.so": back_end}, "fault"),
        ]:
            report = examine(self.wheel(members))
            self.assert_finds(report, ("missing-dependency", r"libvendor.so \(not found"))
            self.assertEqual(report["findings"][0]["severity"], severity, members)

    def test_framework_bundled_by_auditwheel(self):
        name = "libtensorflow_framework-1a2b3c4d.so.2"
        copy = self.compile(name, 'extern "C" void TF_NewStatus() {}', f"-Wl,-soname,{name}")
        library = self.compile("a.so", STATUS, f"-l:{name}", "-Wl,-rpath,$ORIGIN/../x.libs")
        report = examine(self.wheel({"x/a.so": library, f"x.libs/{name}": copy}))
        self.assert_finds(report, ("bundled-framework", "x/a.so"), ("bundled-framework", "x.libs"))

    def test_limits(self):
        with mock.patch.object(wheel, "MOST_MEMBERS", 2):
            report = examine(self.wheel(dict.fromkeys("ab", "")))
        self.assert_finds(report, ("unreadable", "has 3 members; the limit is 2"))
        path = self.wheel({"a": "a"})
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
            "text.so": (b"hello", "is not a shared library, a wheel or a model"),
            "mac.so": (b"\xcf\xfa\xed\xfe" + bytes(99), "is a macOS library"),
            "cut.so": (self.compile("a.so", "int x;").read_bytes()[:2000], "is truncated"),
            "lfs.h5": (b"version https://git-lfs.github.com/spec/v1", "is a Git LFS pointer"),
            "a.tflite": (b"\x1c\0\0\0TFL3", "is a LiteRT model"),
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

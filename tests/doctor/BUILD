load("//examples/minimal_device:plugin.bzl", "mini_plugin")
load("//tests/minimal_device:planted.bzl", "planted_plugin")
load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

mini_plugin(
    name = "libmini_faulty.so",
    sources = {"plugin": "faulty_plugin.cc"},
)

# Destroying the variable then follows what was a pointer.
planted_plugin(
    name = "scribbled_handle",
    edit = """s|return \\(Call(TF_AssignVariable,.*\\);|\
const Status status = \\1; Tensor handle; GetInput(context, kHandle, handle); \
if (static int calls = 0; ++calls == 2) __builtin_memset(TF_TensorData(handle.get()), 0x55, 8); \
return status;|""",
    part = "variables",
)

SUPPORT = [
    "doctor_runs.py",
    "//tests/support",
]

pytest_test(
    name = "doctor_files_test",
    size = "medium",
    srcs = [
        "doctor_files_test.py",
        "doctor_progress_test.py",
        "doctor_verdict_test.py",
    ],
    data = ["@toolchain//:prefix"],
    deps = SUPPORT,
)

pytest_test(
    name = "doctor_models_test",
    size = "medium",
    srcs = ["doctor_models_test.py"],
    data = ["@toolchain//:prefix"],
    deps = SUPPORT,
)

pytest_test(
    name = "doctor_running_test",
    size = "medium",
    timeout = "long",
    srcs = ["doctor_running_test.py"],
    data = [
        "libmini_faulty.so",
        "libmini_scribbled_handle.so",
        "//examples/minimal_device:libmini.so",
        "@toolchain//:prefix",
    ],
    deps = SUPPORT,
)

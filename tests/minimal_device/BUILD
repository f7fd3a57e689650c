load("//examples/minimal_device:plugin.bzl", "PARTS", "mini_plugin")
load("//tools/rules:python.bzl", "pytest_test")
load(":planted.bzl", "planted_plugin")

package(default_testonly = True)

# Gives AssignVariableOp a last statement, which sees the handle and the value.
AFTER_ASSIGN = """s|return \\(Call(TF_AssignVariable,.*\\);|\
Tensor handle, value; GetInput(context, kHandle, handle); GetInput(context, kValue, value); \
const Status status = \\1; %s; return status;|"""

# The source that each is planted in, and the edit.
MISTAKES = {
    "early_free": ("driver", "s|^  if (!address) return;|return Release(address);|"),
    "float_only_updates": ("variables", 's|/.float_attribute=./nullptr|"dtype"|'),
    "freed_handle": (
        "variables",
        AFTER_ASSIGN % "free(TF_TensorData(handle.get()))",
    ),
    "no_host_memory": ("variables", "s|, kInHostMemory)|)|; /kInHostMemory/d"),
    "overwritten_handle": (
        "variables",
        AFTER_ASSIGN % """driver::SynchronizeDevice(); driver::CopyNow(driver::Direction::kToHost, \
Floats(handle), Floats(value), std::min(TF_TensorByteSize(handle.get()), TF_TensorByteSize(value.get())))""",
    ),
    "short_scratch": ("conv2d", "s|{positions, depth}|{positions - 1, depth}|"),
}

[planted_plugin(
    name = name,
    edit = edit,
    part = part,
) for name, (part, edit) in MISTAKES.items()]

mini_plugin(
    name = "libmini_asan.so",
    # The runtime is preloaded.
    allow_undefined = True,
    copts = [
        "-fsanitize=address",
        "-fno-omit-frame-pointer",
        "-O1",
    ],
    sources = {part: "//examples/minimal_device:%s.cc" % part for part in PARTS},
    target_compatible_with = ["@platforms//cpu:x86_64"],
)

SUPPORT = [
    "mini.py",
    "//tests/support",
]

pytest_test(
    name = "mini_test",
    size = "medium",
    timeout = "long",
    srcs = ["mini_test.py"],
    data = ["//examples/minimal_device:libmini.so"],
    deps = SUPPORT + ["on_mini.py"],
)

pytest_test(
    name = "mini_mistakes_test",
    size = "medium",
    timeout = "long",
    srcs = ["mini_mistakes_test.py"],
    data = ["libmini_%s.so" % name for name in MISTAKES],
    deps = SUPPORT,
)

pytest_test(
    name = "mini_asan_test",
    size = "medium",
    timeout = "long",
    srcs = ["mini_asan_test.py"],
    data = [
        "libmini_asan.so",
        "@toolchain//:prefix",
    ],
    deps = SUPPORT,
)

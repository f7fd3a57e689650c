load("//tools/rules:python.bzl", "pytest_test")
load("//tools/rules:tensorflow.bzl", "tf_cc_library", "tf_shared_library")

tf_shared_library(
    name = "other_plugin",
    srcs = ["other_plugin.cc"],
    tf_deps = ["//tools/rules:framework"],
    exports = ["SE_InitPlugin"],
    deps = ["//plugin/device:stream_executor"],
)

tf_cc_library(
    name = "cpu_op",
    srcs = ["cpu_op_library.cc"],
    alwayslink = True,
)

tf_shared_library(
    name = "cpu_op_library",
    tf_deps = [":cpu_op"],
)

pytest_test(
    name = "device_test",
    size = "large",
    srcs = [
        "device_memory_test.py",
        "device_threads_test.py",
        "device_trace_test.py",
        "device_variables_test.py",
    ],
    deps = ["//tests/support"],
)

pytest_test(
    name = "startup_test",
    size = "large",
    srcs = [
        "device_guest_test.py",
        "device_hooks_test.py",
        "device_settings_test.py",
    ],
    data = [
        ":cpu_op_library",
        ":other_plugin",
    ],
    deps = ["//tests/support"],
)

load("//tools/rules:python.bzl", "pytest_test", "python_binary")
load("//tools/rules:tensorflow.bzl", "shared_library")

package(default_testonly = True)

shared_library(
    name = "libplanted_ops.so",
    srcs = ["planted_ops.cc"],
    copts = ["-g1"],
    keep_lines = True,
    deps = [
        # The oldest release's symbols have no version, so this loads in every release.
        "//tools/rules:framework_2.21",
        "//tools/rules:headers_2.21",
    ],
)

pytest_test(
    name = "check_test",
    size = "medium",
    timeout = "long",
    srcs = ["check_test.py"],
    data = [
        "libplanted_ops.so",
        "planted_ops.cc",
        "//tests/release:runfiles",
    ],
    deps = ["planted_runs.py"],
)

python_binary(
    name = "overhead",
    srcs = ["overhead.py"],
    module = "tests.check.overhead",
)

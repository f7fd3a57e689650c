load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "tuned_kernels_test",
    timeout = "long",
    srcs = [
        "other_types_test.py",
        "tuned_kernels_test.py",
    ],
    deps = [
        "kernel_cases.py",
        "kernel_runs.py",
        "//tests/support",
    ],
)

load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "bootstrap_test",
    size = "small",
    timeout = "moderate",
    srcs = ["bootstrap_test.py"],
    with_wheel = False,
    deps = ["//tools/bootstrap"],
)

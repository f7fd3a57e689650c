load("//tools/rules:python.bzl", "pytest_test")

filegroup(
    name = "bootstrap",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ) + [
        "//third_party:pins",
        "//tools:bazel",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

pytest_test(
    name = "bootstrap_test",
    size = "small",
    timeout = "moderate",
    srcs = ["bootstrap_test.py"],
    with_wheel = False,
    deps = [":bootstrap"],
)

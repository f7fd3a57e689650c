load("//tools/rules:python.bzl", "pytest_test", "python_binary")

_DIGITS = [
    "digits.py",
    "//tools/benchmarks:sides.py",
]

python_binary(
    name = "digits",
    srcs = _DIGITS,
    module = "examples.digits",
)

pytest_test(
    name = "digits_test",
    srcs = ["digits_test.py"],
    deps = _DIGITS,
)

python_binary(
    name = "pretrained",
    srcs = [
        "pretrained.py",
        "//tools/benchmarks:sides.py",
    ],
    module = "examples.pretrained",
)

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

# Manual, so that building everything does not install its environment. That holds the newest
# TensorFlow, so leave --tensorflow at its default.
python_binary(
    name = "generate_text",
    srcs = [
        "generate_text.py",
        "//tools/benchmarks:sides.py",
    ],
    environment = "@keras-hub//:prefix",
    module = "examples.generate_text",
    tags = ["manual"],
)

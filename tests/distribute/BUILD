load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "distribute_test",
    size = "large",
    srcs = [
        "devices_test.py",
        "workers_test.py",
    ],
    data = ["//examples/multi_worker:train.py"],
    deps = ["//tests/support"],
)

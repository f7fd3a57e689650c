load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "distribute_test",
    size = "large",
    srcs = [
        "devices_test.py",
        "workers_test.py",
    ],
    data = ["//examples/multi_worker:train.py"],
    deps = [
        "//tests/support",
        "//tools/benchmarks:cluster.py",
    ],
)

[
    pytest_test(
        name = name,
        size = "large",
        srcs = ["keras_workers_test.py"],
        arguments = ["-k" + test_class],
        tags = tags,
        deps = [
            "keras_programs.py",
            "//tools/benchmarks:cluster.py",
        ],
    )
    for name, test_class, tags in [
        ("keras_workers_test", "OneDeviceEachTest", []),
        (
            "keras_workers_two_devices_test",
            "TwoDevicesEachTest",
            ["release"],
        ),
    ]
]

load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "profile_test",
    size = "medium",
    timeout = "long",
    srcs = [
        "profile_command_test.py",
        "summary_test.py",
        "timeline_test.py",
    ],
    data = ["@xprof//:prefix"],
    deps = ["//tests/support"],
)

load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "bench_command_test",
    srcs = [
        "bench_command_test.py",
        "model_files_test.py",
        "scripts_test.py",
        "turns_test.py",
    ],
)

pytest_test(
    name = "peers_test",
    srcs = ["peers_test.py"],
    deps = [
        "//tools/benchmarks:chart.py",
        "//tools/benchmarks:peers_sources",
    ],
)

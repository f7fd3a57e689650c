load("//tools/rules:python.bzl", "pytest_test", "python_binary")

python_binary(
    name = "op_table",
    srcs = ["op_table.py"],
    module = "tools.docs.op_table",
)

pytest_test(
    name = "op_table_test",
    size = "medium",
    srcs = ["op_table_test.py"],
    data = ["//docs:ops.md"],
    deps = ["op_table.py"],
)

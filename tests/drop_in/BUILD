load("//tools/rules:python.bzl", "pytest_test")

# One target, so that all its files share the processes that have imported TensorFlow.
pytest_test(
    name = "drop_in_test",
    size = "large",
    srcs = glob(["*_test.py"]),
    data = ["registry_sweep.txt"],
    deps = [
        "comparison.py",
        "op_calls.py",
        "op_families.py",
        "op_forms.py",
        "op_inputs.py",
        "registry_sweep.py",
        "//tests/support",
    ] + glob(["op_scripts/*.py"]),
)

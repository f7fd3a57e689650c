load("//tools/rules:python.bzl", "pytest_test")

_HELPERS = [
    "graph_runs.py",
    "random_programs.py",
    "//tests/support",
]

# These share their worker processes, each of which takes seconds to import TensorFlow.
pytest_test(
    name = "rewrites_test",
    timeout = "long",
    srcs = [
        "fusion_test.py",
        "heads_test.py",
        "loops_test.py",
        "random_graphs_test.py",
        "training_test.py",
    ],
    deps = _HELPERS,
)

pytest_test(
    name = "variable_updates_test",
    srcs = [
        "limits_test.py",
        "regions_test.py",
        "variable_updates_test.py",
        "weight_cache_test.py",
    ],
    deps = _HELPERS,
)

pytest_test(
    name = "transformers_test",
    timeout = "long",
    srcs = [
        "attention_test.py",
        "jit_test.py",
        "transformers_test.py",
    ],
    deps = _HELPERS,
)

pytest_test(
    name = "convolutions_test",
    timeout = "long",
    srcs = [
        "convolutions_test.py",
        "decoders_test.py",
        "large_matmuls_test.py",
        "slices_test.py",
    ],
    deps = _HELPERS,
)

pytest_test(
    name = "number_types_test",
    timeout = "long",
    srcs = [
        "number_types_test.py",
        "quantized_test.py",
    ],
    deps = _HELPERS,
)

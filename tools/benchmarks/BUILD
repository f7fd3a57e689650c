load("//tools/rules:python.bzl", "python_binary")

exports_files(["sides.py"])

[
    python_binary(
        name = name,
        srcs = [
            name + ".py",
            "sides.py",
        ],
        module = "tools.benchmarks." + name,
    )
    for name in [
        "chart",
        "costs",
        "kernels",
        "parallelism",
        "sphere",
    ]
]

# Needs the network, for the weights.
python_binary(
    name = "generation",
    srcs = [
        "generation.py",
        "sides.py",
    ],
    environment = "@keras-hub//:prefix",
    module = "tools.benchmarks.generation",
    tags = ["manual"],
)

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

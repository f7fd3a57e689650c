load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "array_container_test",
    size = "medium",
    srcs = [
        "array_container_saving_test.py",
        "array_container_test.py",
    ],
    data = glob(["fixtures/*"]),
)

pytest_test(
    name = "sphere_test",
    size = "medium",
    srcs = [
        "sphere_example_test.py",
        "sphere_test.py",
    ],
    data = ["//examples/sphere_diffusion:learn_diffusion.py"],
)

pytest_test(
    name = "op_names_test",
    size = "medium",
    srcs = ["op_names_test.py"],
    data = glob(["fixtures/op_names_v1/**"]),
    deps = ["//tests/support"],
)

pytest_test(
    name = "ops_loading_test",
    size = "medium",
    srcs = ["ops_loading_test.py"],
    deps = ["//tests/support"],
)

[
    pytest_test(
        name = name,
        size = "medium",
        srcs = ["tenon_build_test.py"],
        arguments = [
            "-k",
            selection,
        ],
        data = [
            "//docs:writing-an-op.md",
            "@toolchain//:prefix",
        ],
        tags = tags,
    )
    for name, selection, tags in [
        ("tenon_build_test", "not PortingTest", []),
        # It compiles TensorFlow's C++ headers three times.
        (
            "tenon_build_porting_test",
            "PortingTest",
            ["release"],
        ),
    ]
]

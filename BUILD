exports_files([
    ".bazelrc",
    ".bazelversion",
    ".gitignore",
    "LICENSE",
    "README.md",
    "pyproject.toml",
])

alias(
    name = "wheel",
    actual = "//python:wheel",
    visibility = ["//visibility:public"],
)

alias(
    name = "release_wheel",
    actual = "//python:release_wheel",
    tags = ["manual"],
    visibility = ["//visibility:public"],
)

# The C++ tests that run on each emulated CPU, and that a release carries for real ones.
filegroup(
    name = "release_tests",
    testonly = True,
    srcs = [
        "//examples/minimal_device:platform_test",
        "//ops/sphere:transform_test",
        "//plugin/compute:compute_test",
        "//plugin/device:tenon_test",
    ],
    visibility = ["//visibility:public"],
)

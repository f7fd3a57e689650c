load("//third_party:environments.bzl", "ARCHITECTURES", "RELEASES")
load("//tools/rules:cross.bzl", "for_aarch64")
load("//tools/rules:python.bzl", "python_binary")

package(default_visibility = ["//tests:__subpackages__"])

python_binary(
    name = "pack",
    srcs = ["pack.py"],
    module = "tools.release.pack",
    visibility = ["//visibility:public"],
    with_wheel = False,
)

for_aarch64(
    name = "aarch64_wheel",
    srcs = ["//python:release_wheel"],
    tags = ["manual"],
)

# The C++ tests that run on each emulated CPU, and that a release carries for real ones.
filegroup(
    name = "x86_64_tests",
    testonly = True,
    srcs = [
        "//examples/minimal_device:platform_test",
        "//ops/sphere:transform_test",
        "//plugin/compute:compute_test",
        "//plugin/device/conformance:tenon_test",
    ],
)

for_aarch64(
    name = "aarch64_tests",
    testonly = True,
    srcs = [":x86_64_tests"],
)

filegroup(
    name = "sources",
    srcs = [
        "binutils.py",
        "instructions.py",
        "library_checks.py",
        "licenses.py",
        "release.py",
        "wheel_checks.py",
        "//tools/bootstrap",
        "@toolchain//:prefix",
    ],
)

filegroup(
    name = "tensorflows",
    srcs = ["@tensorflow-%s-%s//:prefix" % (r, a) for r in RELEASES for a in ARCHITECTURES],
    tags = ["manual"],
)

python_binary(
    name = "release",
    testonly = True,
    srcs = [":sources"],
    arguments = ["$(rootpaths :x86_64_tests)"],
    data = [
        ":aarch64_tests",
        ":aarch64_wheel",
        ":tensorflows",
        ":x86_64_tests",
        "//python:release_wheel",
    ],
    module = "tools.release.release",
    tags = ["release"],
    with_wheel = False,
)

python_binary(
    name = "reproduce",
    srcs = ["reproduce.py"],
    module = "tools.release.reproduce",
    with_wheel = False,
)

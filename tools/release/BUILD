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
    srcs = ["//:release_wheel"],
    tags = ["manual"],
)

filegroup(
    name = "x86_64_files",
    testonly = True,
    srcs = [
        "//:release_tests",
        "//:release_wheel",
    ],
    tags = ["manual"],
)

for_aarch64(
    name = "aarch64_tests",
    testonly = True,
    srcs = ["//:release_tests"],
    tags = ["manual"],
)

filegroup(
    name = "sources",
    srcs = [
        "binutils.py",
        "instructions.py",
        "library_checks.py",
        "licenses.py",
        "project.py",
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
    arguments = ["$(rootpaths :x86_64_files)"],
    data = [
        ":aarch64_tests",
        ":aarch64_wheel",
        ":tensorflows",
        ":x86_64_files",
        "//:pyproject.toml",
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

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    srcs = glob(
        ["**"],
        exclude = ["**/__pycache__/**"],
    ),
    visibility = ["//visibility:public"],
)

load("//third_party:environments.bzl", "ARCHITECTURES", "RELEASES")
load("//tools/rules:cross.bzl", "for_aarch64")
load("//tools/rules:python.bzl", "pytest_test")
load("//tools/rules:tensorflow.bzl", "by_release")

package(default_testonly = True)

filegroup(
    name = "runfiles",
    srcs = [
        "runfiles.py",
        "@toolchain//:prefix",
    ],
    visibility = ["//tests:__subpackages__"],
)

CHECKS = [
    "runfiles.py",
    "//tools/release:sources",
]

pytest_test(
    name = "checks_test",
    size = "medium",
    srcs = [
        "library_checks_test.py",
        "release_command_test.py",
    ],
    data = [
        "//:LICENSE",
        "//third_party:licenses",
    ] + ["@tensorflow-%s-%s//:prefix" % (
        RELEASES.keys()[-1],
        a,
    ) for a in ARCHITECTURES],
    with_wheel = False,
    deps = CHECKS + ["planted.py"],
)

for_aarch64(
    name = "aarch64_wheel",
    srcs = ["//:wheel"],
)

[
    alias(
        name = "tensorflow_" + architecture,
        actual = by_release("@tensorflow-{release}-%s//:prefix" % architecture),
    )
    for architecture in ARCHITECTURES
]

pytest_test(
    name = "wheels_test",
    size = "medium",
    srcs = ["built_wheels_test.py"],
    data = [
        ":aarch64_wheel",
        ":tensorflow_aarch64",
        ":tensorflow_x86_64",
        "//:wheel",
    ],
    with_wheel = False,
    deps = CHECKS,
)

pytest_test(
    name = "release_wheels_test",
    size = "medium",
    srcs = ["built_wheels_test.py"],
    data = [
        "//python:release_wheel",
        "//tools/release:aarch64_wheel",
        "//tools/release:tensorflows",
    ],
    tags = ["release"],
    with_wheel = False,
    deps = CHECKS,
)

pytest_test(
    name = "wheel_programs_test",
    size = "medium",
    srcs = ["wheel_programs_test.py"],
)

# Enough of the other suites to prove an older release's core, its ops, and the Keras and tf_keras
# pinned with it. `tools/bazel test --tensorflow=RELEASE //...` runs all of them.
[
    pytest_test(
        name = "tensorflow_%s_test" % release,
        size = "large",
        srcs = ["wheel_programs_test.py"],
        arguments = [
            "tests/distribute/keras_workers_test.py::OneDeviceEachTest",
            "tests/distribute/workers_test.py",
            "tests/drop_in/keras_programs_test.py",
            "tests/drop_in/tf_keras_programs_test.py",
            "tests/graph/variable_updates_test.py",
            "tests/ops/array_container_saving_test.py",
            "tests/ops/array_container_test.py",
        ],
        data = [
            "//tests/distribute:distribute_test_files",
            "//tests/distribute:keras_workers_test_files",
            "//tests/drop_in:drop_in_test_files",
            "//tests/graph:variable_updates_test_files",
            "//tests/ops:array_container_test_files",
        ],
        release = release,
        tags = ["release"],
    )
    for release in RELEASES.keys()[:-1]
]

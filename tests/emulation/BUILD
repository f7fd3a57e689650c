load("//third_party:environments.bzl", "RELEASES")
load("//tools/rules:cross.bzl", "for_aarch64")
load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

HELPERS = [
    "qemu.py",
    "//tests/release:runfiles",
]

QEMU = [
    "@python-aarch64//:prefix",
    "@qemu//:prefix",
]

pytest_test(
    name = "arm_cpus_test",
    size = "medium",
    timeout = "long",
    srcs = ["arm_cpus_test.py"],
    data = QEMU + ["//tools/release:aarch64_tests"],
    with_wheel = False,
    deps = HELPERS,
)

pytest_test(
    name = "x86_cpus_test",
    size = "medium",
    timeout = "long",
    srcs = ["x86_cpus_test.py"],
    data = ["//:release_tests"],
    # It needs a program of the host's, which the default tests may not.
    tags = ["release"],
    with_wheel = False,
    deps = HELPERS,
)

for_aarch64(
    name = "mini",
    srcs = ["//examples/minimal_device:libmini.so"],
    tags = ["release"],
)

# An emulated import takes a minute. The releases share their SIMD code, so each takes one CPU.
[
    pytest_test(
        name = "arm_tensorflow_%s_test" % release,
        size = "large",
        srcs = ["arm_tensorflow_test.py"],
        arguments = ["-k" + ("on_a64fx" if release == RELEASES.keys()[-1] else "on_neoverse")],
        data = QEMU + [
            ":mini",
            "//tests/minimal_device:mini_test_files",
            "//tests/release:wheel_programs_test_files",
            "//tools/release:aarch64_wheel",
            "@tensorflow-%s-aarch64//:prefix" % release,
        ],
        tags = ["release"],
        with_wheel = False,
        deps = HELPERS,
    )
    for release in RELEASES
]

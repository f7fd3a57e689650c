load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

pytest_test(
    name = "new_command_test",
    srcs = ["new_command_test.py"],
    deps = ["commands.py"],
)

# Each project is built by a Bazel of its own, in the shared cache, which a sandbox would not allow.
[
    pytest_test(
        name = "%s_project_test" % kind,
        size = "large",
        srcs = ["projects_test.py"],
        arguments = [
            "-k",
            kind.capitalize() + "Project",
        ],
        data = [
            "//tests/release:runfiles",
            "//tools/release:tensorflows",
        ],
        tags = [
            "local",
            "release",
        ],
        deps = ["commands.py"],
    )
    for kind in ("op", "device")
]

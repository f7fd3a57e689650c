# All that `tenon new` makes a project of. The wheel carries it.
filegroup(
    name = "kit",
    srcs = glob(
        ["**"],
        exclude = [
            "BUILD",
            "**/__pycache__/**",
        ],
    ) + [
        "//:.bazelrc",
        "//:.bazelversion",
        "//:.gitignore",
        "//:LICENSE",
        "//examples/minimal_device:kit",
        "//plugin/device/conformance:kit",
        "//plugin/loader:kit",
        "//third_party:kit",
        "//tools:kit",
        "//tools/bootstrap:kit",
        "//tools/release:kit",
        "//tools/rules:kit",
    ],
    visibility = ["//python:__pkg__"],
)

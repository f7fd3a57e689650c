filegroup(
    name = "bootstrap",
    srcs = glob(["*.py"]) + [
        "//third_party:pins",
        "//tools:bazel",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
)

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)

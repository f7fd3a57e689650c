# In a project that `tenon new` wrote, tenon.zip is the Tenon that checks it.
exports_files([
    "bazel",
    "tenon.zip",
])

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    srcs = [
        "BUILD",
        "bazel",
    ],
    visibility = ["//visibility:public"],
)

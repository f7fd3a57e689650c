package(default_visibility = ["//visibility:public"])

exports_files(["loader.c"])

cc_library(
    name = "stand_down",
    srcs = ["stand_down.c"],
    hdrs = ["stand_down.h"],
    deps = ["//tools/rules:c_headers"],
)

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)

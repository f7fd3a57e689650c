package(default_testonly = True)

cc_library(
    name = "conformance",
    srcs = [
        "conformance.cc",
        "memory_cases.cc",
        "status.cc",
        "stream_cases.cc",
    ],
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/rules:c_headers",
        "@toolchain//:doctest",
    ],
    alwayslink = True,
)

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    testonly = False,
    srcs = glob(["*"]),
    visibility = ["//visibility:public"],
)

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
    visibility = ["//examples:__subpackages__"],
    deps = [
        "//tools/rules:c_headers",
        "@toolchain//:doctest",
    ],
    alwayslink = True,
)

cc_test(
    name = "tenon_test",
    size = "small",
    srcs = ["tenon_test.cc"],
    visibility = ["//tools/release:__pkg__"],
    deps = [
        ":conformance",
        "//plugin/device:stream_executor",
        "@toolchain//:doctest",
    ],
)

load("//plugin/compute:simd.bzl", "simd_library")

exports_files(
    ["ops.cc"],
    visibility = ["//ops:__pkg__"],
)

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
)

simd_library(name = "products")

cc_library(
    name = "transform",
    srcs = ["transform.cc"],
    hdrs = ["transform.h"],
    visibility = ["//ops:__pkg__"],
    deps = [
        ":plan",
        ":products",
    ],
)

cc_test(
    name = "transform_test",
    size = "small",
    srcs = ["transform_test.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        ":transform",
        "//plugin/compute:isa",
        "@toolchain//:doctest",
    ],
)

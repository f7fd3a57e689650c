package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "cache",
    srcs = [
        "dlpack.cc",
        "weight_cache.cc",
    ],
    hdrs = [
        "dlpack.h",
        "weight_cache.h",
    ],
    deps = [
        "//plugin/compute:runtime",
        "//plugin/device:machine_memory",
    ],
)

cc_test(
    name = "weight_cache_test",
    size = "small",
    srcs = ["weight_cache_test.cc"],
    deps = [
        ":cache",
        "@toolchain//:doctest",
    ],
)

package(default_visibility = [
    "//plugin/plan:__pkg__",
    "//plugin/runtime:__pkg__",
    "//plugin/tensorflow:__pkg__",
])

cc_library(
    name = "passes",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "passes.h",
            "regions.h",
        ],
    ),
    hdrs = [
        "passes.h",
        "regions.h",
    ],
    deps = ["//plugin/ir"],
)

cc_test(
    name = "passes_test",
    size = "small",
    srcs = ["passes_test.cc"],
    deps = [
        ":passes",
        "//plugin/ir:testing",
        "@toolchain//:doctest",
    ],
)

package(default_visibility = [
    "//plugin:__pkg__",
    "//plugin/placement:__pkg__",
    "//plugin/runtime:__pkg__",
    "//plugin/tensorflow:__pkg__",
])

# The files of rules register themselves, so nothing refers to them.
cc_library(
    name = "plan",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//plugin/compute:elementwise",
        "//plugin/compute:fused_loop",
        "//plugin/compute:isa",
        "//plugin/compute:layout",
        "//plugin/compute:tile_functions",
        "//plugin/compute/attention",
        "//plugin/ir",
        "//plugin/kernels",
    ],
    alwayslink = True,
)

cc_test(
    name = "plan_test",
    size = "small",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":plan",
        "//plugin/ir:testing",
        "//plugin/passes",
        "@toolchain//:doctest",
    ],
)

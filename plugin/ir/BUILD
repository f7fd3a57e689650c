package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "ir",
    srcs = [
        "conditions.cc",
        "conditions.h",
        "dump.cc",
        "graph.cc",
    ],
    hdrs = [
        "backend.h",
        "disjoint_sets.h",
        "dump.h",
        "fact_sets.h",
        "graph.h",
        "ops.h",
        "tensor.h",
    ],
    deps = [
        "//plugin/compute:layout",
        "//plugin/compute:workers",
        "//plugin/trace",
    ],
)

cc_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [":ir"],
)

cc_test(
    name = "graph_test",
    size = "small",
    srcs = ["graph_test.cc"],
    deps = [
        ":ir",
        ":testing",
        "@toolchain//:doctest",
    ],
)

load("//tools/rules:tensorflow.bzl", "tf_cc_library")

tf_cc_library(
    name = "placement",
    srcs = [
        "batch_norms.cc",
        "conflicts.cc",
        "cpu_rules.cc",
        "layouts.cc",
        "masks.cc",
        "one_partition.cc",
        "passes.cc",
        "shape_types.cc",
        "steps.h",
        "sums.cc",
    ],
    hdrs = ["passes.h"],
    tf_deps = [
        "//plugin/device",
        "//plugin/host:kernels",
    ],
    visibility = ["//plugin:__pkg__"],
    deps = [
        "//plugin/check",
        "//plugin/compute:isa",
        "//plugin/device:foreign_ops",
        "//plugin/device:names",
        "//plugin/device:stream_executor",
        "//plugin/plan",
    ],
)

load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = ["//plugin:__pkg__"])

cc_library(
    name = "rewrites",
    srcs = [
        "add_to_item.cc",
        "clusters.cc",
        "clusters.h",
        "fact_sets.h",
        "fold_padding.cc",
        "free_constants.cc",
        "fuse_attention.cc",
        "fuse_elementwise.cc",
        "graph.cc",
        "merge_accumulators.cc",
        "recompute.cc",
        "recompute.h",
        "steady_weights.cc",
        "waits.cc",
        "waits.h",
    ],
    hdrs = [
        "graph.h",
        "rewrites.h",
    ],
    deps = [
        "//plugin/compute:elementwise",
        "//plugin/compute/fusion",
        "//plugin/kernels:kernel",
        "//plugin/trace",
    ],
)

tf_cc_library(
    name = "optimizer",
    srcs = ["optimizer.cc"],
    hdrs = ["optimizer.h"],
    tf_deps = ["//tools/rules:cc"],
    deps = [
        ":rewrites",
        "//plugin/device:foreign_ops",
        "//plugin/device:names",
        "//plugin/device:stream_executor",
        "//plugin/kernels:kernel",
        "//plugin/settings",
    ],
)

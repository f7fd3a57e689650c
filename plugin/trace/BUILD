load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = [
        "step_label.h",
        "trace.h",
    ],
)

cc_library(
    name = "timeline",
    srcs = ["timeline.cc"],
    hdrs = ["timeline.h"],
)

tf_cc_library(
    name = "profiler",
    srcs = ["profiler.cc"],
    hdrs = ["profiler.h"],
    deps = [
        ":timeline",
        ":trace",
    ],
)

cc_test(
    name = "timeline_test",
    size = "small",
    srcs = ["timeline_test.cc"],
    deps = [
        ":timeline",
        "@toolchain//:doctest",
    ],
)

load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = [
    "//plugin:__pkg__",
    "//plugin/graph:__pkg__",
    "//plugin/kernels:__pkg__",
])

tf_cc_library(
    name = "kernels",
    srcs = ["kernels.cc"],
    hdrs = ["kernels.h"],
    deps = ["//plugin/device:stream_executor"],
)

tf_cc_library(
    name = "xla",
    srcs = ["xla.cc"],
    hdrs = ["xla.h"],
    tf_deps = ["//tools/rules:cc"],
    deps = [
        "//plugin/device:stream_executor",
        "//plugin/trace",
    ],
)

load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = [
    "//plugin:__pkg__",
    "//plugin/graph:__pkg__",
])

cc_library(
    name = "kernel",
    srcs = ["kernel.cc"],
    hdrs = ["kernel.h"],
    deps = ["//plugin/compute:runtime"],
)

tf_cc_library(
    name = "adapter",
    srcs = ["adapter.cc"],
    hdrs = ["adapter.h"],
    tf_deps = ["//plugin/host:kernels"],
    deps = [
        ":kernel",
        "//plugin/device:memory",
        "//plugin/trace",
    ],
)

cc_library(
    name = "window_attributes",
    srcs = ["window_attributes.cc"],
    hdrs = ["window_attributes.h"],
    deps = [
        ":kernel",
        "//plugin/compute:layout",
    ],
)

# One file for each family of ops. Each registers itself, so nothing refers to it.
cc_library(
    name = "tuned",
    srcs = [
        "conv2d.cc",
        "matmul.cc",
    ],
    deps = [
        ":kernel",
        ":window_attributes",
        "//plugin/compute:convolution",
        "//plugin/compute:gemm",
    ],
    alwayslink = True,
)

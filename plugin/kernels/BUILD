load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = [
    "//plugin:__pkg__",
    "//plugin/graph:__pkg__",
    "//plugin/placement:__pkg__",
])

cc_library(
    name = "kernel",
    srcs = ["kernel.cc"],
    hdrs = [
        "kernel.h",
        "private_ops.h",
    ],
    deps = [
        "//plugin/cache",
        "//plugin/compute:layout",
        "//plugin/compute:runtime",
    ],
)

cc_library(
    name = "fused",
    srcs = ["fused.cc"],
    hdrs = ["fused.h"],
    deps = [
        ":kernel",
        "//plugin/compute/fusion",
    ],
)

tf_cc_library(
    name = "adapter",
    srcs = [
        "adapter.cc",
        "eager_const.h",
        "host_chain.h",
        "op_context.h",
        "stack_ops.h",
    ],
    hdrs = ["adapter.h"],
    tf_deps = ["//plugin/host:kernels"],
    deps = [
        ":fused",
        ":kernel",
        "//plugin/cache",
        "//plugin/device:memory",
        "//plugin/device:stream_executor",
        "//plugin/trace",
    ],
)

cc_library(
    name = "shapes",
    srcs = [
        "boxes.cc",
        "contraction.cc",
        "equation.cc",
        "window_kernel.cc",
    ],
    hdrs = [
        "boxes.h",
        "contraction.h",
        "equation.h",
        "window_kernel.h",
    ],
    deps = [
        ":kernel",
        "//plugin/compute:gemm",
        "//plugin/compute:gemv",
        "//plugin/compute:layout",
        "//plugin/compute:rearrange",
    ],
)

# One file for each family of ops. Each registers itself, so nothing refers to it.
cc_library(
    name = "tuned",
    srcs = [
        "attention.cc",
        "conv2d.cc",
        "depthwise.cc",
        "einsum.cc",
        "matmul.cc",
        "pool.cc",
        "random.cc",
        "rearrange.cc",
        "segment_sum.cc",
        "slice.cc",
        "softmax.cc",
    ],
    deps = [
        ":kernel",
        ":shapes",
        "//plugin/compute:convolution",
        "//plugin/compute:depthwise",
        "//plugin/compute:elementwise",
        "//plugin/compute:finite",
        "//plugin/compute:layout",
        "//plugin/compute:philox",
        "//plugin/compute:pool",
        "//plugin/compute:softmax",
        "//plugin/compute:winograd",
    ],
    alwayslink = True,
)

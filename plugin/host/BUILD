load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = [
    "//plugin:__pkg__",
    "//plugin/placement:__pkg__",
    "//plugin/tensorflow:__pkg__",
])

tf_cc_library(
    name = "kernels",
    srcs = [
        "cpu_kernel.cc",
        "kernels.cc",
    ],
    hdrs = [
        "cpu_kernel.h",
        "dtypes.h",
        "kernels.h",
    ],
    tf_deps = [
        "//plugin/check:adapter",
        "//plugin/device",
        "//tools/rules:cc",
    ],
    deps = [
        "//plugin/compute:layout",
        "//plugin/device:foreign_ops",
        "//plugin/device:stream_executor",
    ],
)

tf_cc_library(
    name = "xla",
    srcs = ["xla.cc"],
    hdrs = ["xla.h"],
    tf_deps = [
        ":kernels",
        "//plugin/device",
        "//tools/rules:cc",
    ],
    deps = [
        "//plugin/device:stream_executor",
        "//plugin/trace",
    ],
)

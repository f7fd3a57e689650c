load("//tools/rules:tensorflow.bzl", "tf_cc_library")

tf_cc_library(
    name = "tensorflow",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "executor.h",
            "kernels.h",
            "optimizer.h",
        ],
    ),
    hdrs = [
        "executor.h",
        "kernels.h",
        "optimizer.h",
    ],
    tf_deps = [
        "//plugin/device",
        "//plugin/host:kernels",
        "//tools/rules:cc",
    ],
    visibility = ["//plugin:__pkg__"],
    deps = [
        "//plugin/check",
        "//plugin/device:foreign_ops",
        "//plugin/device:memory",
        "//plugin/device:names",
        "//plugin/device:stream_executor",
        "//plugin/ir",
        "//plugin/passes",
        "//plugin/plan",
        "//plugin/runtime",
        "//plugin/runtime:threads",
        "//plugin/settings",
        "//plugin/trace",
    ],
)

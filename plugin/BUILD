load("//plugin/loader:loader.bzl", "plugin_loader")
load("//third_party:environments.bzl", "RELEASES")
load("//tools/rules:tensorflow.bzl", "tf_shared_library")

plugin_loader(
    name = "tenon",
    distribution = "tensorflow-tenon",
    package = "tensorflow_tenon",
    releases = RELEASES.keys(),
    visibility = ["//python:__pkg__"],
    deps = ["//plugin/settings:switch"],
)

tf_shared_library(
    name = "tenon_core",
    srcs = ["core.cc"],
    linkopts = ["-Wl,-soname,libtenon_core.so"],
    tf_deps = [
        "//plugin/check:adapter",
        "//plugin/device",
        "//plugin/host:xla",
        "//plugin/placement",
        "//plugin/tensorflow",
        "//plugin/trace:profiler",
    ],
    visibility = ["//python:__pkg__"],
    exports = [
        "SE_InitPlugin",
        "TF_Init*",
        "tenon_*",
    ],
    deps = [
        "//plugin/compute:gemm",
        "//plugin/compute:isa",
        "//plugin/compute:peak",
        "//plugin/compute:winograd",
        "//plugin/device:stream_executor",
        "//plugin/plan",
        "//plugin/runtime:weight_cache",
        "//plugin/settings",
        "//plugin/trace",
        "//plugin/trace:timeline",
    ],
)

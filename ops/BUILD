load("//tools/rules:op_library.bzl", "op_library")

op_library(
    name = "tenon_ops",
    srcs = glob([
        "array_container/*",
        "common/*",
    ]) + [
        "//ops/cudnn:ops.cc",
        "//ops/sphere:ops.cc",
    ],
    visibility = ["//python:__pkg__"],
    deps = [
        "//ops/cudnn:convolution",
        "//ops/sphere:transform",
        "//plugin/settings",
    ],
)

load("//tools/rules:op_library.bzl", "op_library")

op_library(
    name = "tenon_ops",
    srcs = glob([
        "array_container/*",
        "common/*",
    ]) + ["//ops/sphere:ops.cc"],
    visibility = ["//python:__pkg__"],
    deps = ["//ops/sphere:transform"],
)

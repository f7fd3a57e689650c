load("//third_party:environments.bzl", "RELEASES")
load("//tools/rules:tensorflow.bzl", "shared_library")

cc_library(
    name = "stand_down",
    srcs = ["stand_down.c"],
    hdrs = ["stand_down.h"],
    visibility = ["//examples:__subpackages__"],
    deps = ["//tools/rules:c_headers"],
)

shared_library(
    name = "libtenon_loader.so",
    srcs = ["loader.c"],
    linkopts = ["-Wl,-soname,libtenon_loader.so"],
    local_defines = ["TENON_RELEASES='\"%s\"'" % " ".join(RELEASES)],
    visibility = ["//python:__pkg__"],
    exports = [
        "SE_InitPlugin",
        "TF_Init*",
    ],
    deps = [
        ":stand_down",
        "//plugin/settings:mode",
    ],
)

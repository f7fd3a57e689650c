package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
)

package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "mode",
    hdrs = ["mode.h"],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    visibility = [
        "//ops:__subpackages__",
        "//plugin:__subpackages__",
    ],
)

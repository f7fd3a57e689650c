package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "mode",
    hdrs = ["mode.h"],
)

cc_library(
    name = "switch",
    srcs = ["switch.c"],
    deps = [":mode"],
    alwayslink = True,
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

cc_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    deps = [
        ":mode",
        ":settings",
        "@toolchain//:doctest",
    ],
)

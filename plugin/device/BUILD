load("//tools/rules:tensorflow.bzl", "tf_cc_library")

package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "machine_memory",
    srcs = ["machine_memory.cc"],
    hdrs = ["machine_memory.h"],
)

cc_library(
    name = "arena",
    srcs = ["arena.cc"],
    hdrs = ["arena.h"],
    deps = [":machine_memory"],
)

cc_library(
    name = "memory",
    srcs = ["memory.cc"],
    hdrs = ["memory.h"],
    deps = [
        ":arena",
        ":machine_memory",
        "//plugin/check",
        "//plugin/runtime:weight_cache",
        "//plugin/settings",
        "//plugin/trace",
    ],
)

cc_library(
    name = "stream_executor",
    srcs = ["stream_executor.cc"],
    hdrs = ["stream_executor.h"],
    visibility = [
        "//plugin:__subpackages__",
        "//tests/device:__pkg__",
    ],
    deps = [
        ":machine_memory",
        ":memory",
        "//tools/rules:c_headers",
    ],
)

cc_library(
    name = "names",
    srcs = ["names.cc"],
    hdrs = ["names.h"],
    deps = [":stream_executor"],
)

cc_library(
    name = "foreign_ops",
    srcs = ["foreign_ops.cc"],
    hdrs = ["foreign_ops.h"],
)

tf_cc_library(
    name = "device",
    srcs = [
        "copies.cc",
        "copies.h",
        "cpu.cc",
        "delegate.cc",
        "device.cc",
        "shared_inputs.h",
        "variants.cc",
        "variants.h",
        "watch.cc",
    ],
    hdrs = [
        "cpu.h",
        "delegate.h",
        "device.h",
        "watch.h",
    ],
    tf_deps = ["//plugin/check:adapter"],
    deps = [
        ":foreign_ops",
        ":memory",
        ":names",
        ":stream_executor",
        "//plugin/check",
        "//plugin/runtime:threads",
        "//plugin/runtime:weight_cache",
        "//plugin/settings:mode",
        "//plugin/trace",
        "//plugin/trace:timeline",
    ],
)

cc_test(
    name = "arena_test",
    size = "small",
    srcs = ["arena_test.cc"],
    deps = [
        ":arena",
        ":machine_memory",
        "@toolchain//:doctest",
    ],
)

cc_test(
    name = "machine_memory_test",
    size = "small",
    srcs = ["machine_memory_test.cc"],
    deps = [
        ":machine_memory",
        "@toolchain//:doctest",
    ],
)

cc_test(
    name = "memory_test",
    size = "small",
    srcs = ["memory_test.cc"],
    deps = [
        ":machine_memory",
        ":memory",
        "//plugin/trace",
        "@toolchain//:doctest",
    ],
)

cc_test(
    name = "tenon_test",
    size = "small",
    srcs = ["tenon_test.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        ":stream_executor",
        "//plugin/device/conformance",
        "@toolchain//:doctest",
    ],
)

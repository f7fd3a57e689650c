load(":plugin.bzl", "PARTS", "mini_plugin")

package(default_visibility = ["//tests:__subpackages__"])

exports_files([part + ".cc" for part in PARTS])

mini_plugin(name = "libmini.so")

cc_library(
    name = "device_headers",
    hdrs = [
        "driver.h",
        "platform.h",
        "status.h",
    ],
    deps = ["//tools/rules:c_headers"],
)

cc_library(
    name = "kernel_headers",
    hdrs = ["kernel.h"],
    deps = [
        ":device_headers",
        "//plugin/loader:stand_down",
        # tensorflow/c/kernels.h includes a few C headers from outside tensorflow/c/.
        "//tools/rules:headers_2.22",
    ],
)

[
    cc_library(
        name = part,
        srcs = [part + ".cc"],
        deps = [":device_headers" if part in ("driver", "platform") else ":kernel_headers"],
        alwayslink = True,
    )
    for part in PARTS
]

cc_test(
    name = "platform_test",
    size = "small",
    srcs = ["platform_test.cc"],
    visibility = ["//:__pkg__"],
    deps = [
        ":device_headers",
        ":driver",
        ":platform",
        "//plugin/device/conformance",
        "@toolchain//:doctest",
    ],
)

# What `tenon new` copies into a project.
filegroup(
    name = "kit",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//visibility:public"],
)

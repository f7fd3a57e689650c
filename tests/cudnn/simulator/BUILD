load("//tools/rules:tensorflow.bzl", "shared_library", "tf_cc_library", "tf_shared_library")

package(
    default_testonly = True,
    default_visibility = ["//tests/cudnn:__pkg__"],
)

cc_library(
    name = "cudnn",
    srcs = [
        "arithmetic.cc",
        "arithmetic.h",
        "cudnn.cc",
        "state.cc",
    ],
    hdrs = ["state.h"],
    deps = [
        "//examples/minimal_device:device_headers",
        "//examples/minimal_device:driver",
        "//ops/cudnn:api_header",
    ],
    alwayslink = True,
)

# For the stand-alone program. Once it is loaded as the driver, it answers to cuDNN's name too.
shared_library(
    name = "libcuda.so.1",
    srcs = ["cuda.cc"],
    # A sanitizer's runtime is in the program.
    allow_undefined = True,
    linkopts = ["-Wl,-soname,libcudnn.so.9"],
    exports = [
        # Left to the thread sanitizer's versions, or it takes each local static for a race.
        "__cxa_guard_*",
        "cu*",
    ],
    deps = [
        ":cudnn",
        "//tests/cudnn:cuda_driver",
    ],
)

# For TensorFlow: a plugin, which a symbolic link turns into cuDNN as well.
shared_library(
    name = "libsimulator.so",
    srcs = ["plugin.cc"],
    exports = [
        "SE_InitPlugin",
        "cudnn*",
        "simulator_*",
    ],
    deps = [
        ":cudnn",
        "//examples/minimal_device:device_headers",
        "//examples/minimal_device:platform",
        # Unlike later releases, it has no version on its symbols, so the result loads in all.
        "//tools/rules:framework_2.21",
    ],
)

tf_cc_library(
    name = "native_stream_code",
    srcs = ["native_stream.cc"],
    deps = ["//examples/minimal_device:device_headers"],
    alwayslink = True,
)

tf_shared_library(
    name = "native_stream",
    tf_deps = [":native_stream_code"],
    exports = ["*StreamCommon*platform_specific_handle*"],
)

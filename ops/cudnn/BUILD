exports_files(
    ["ops.cc"],
    visibility = ["//ops:__pkg__"],
)

# Every call of cuDNN. It includes nothing of TensorFlow or of CUDA.
cc_library(
    name = "convolution",
    srcs = [
        "algorithms.cc",
        "api.cc",
        "convolution.cc",
        "descriptors.cc",
        "geometry.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = [
        "//ops:__pkg__",
        "//tests/cudnn:__pkg__",
    ],
)

# For the simulated cuDNN, which defines what this declares.
cc_library(
    name = "api_header",
    testonly = True,
    hdrs = [
        "api.h",
        "status.h",
    ],
    visibility = ["//tests/cudnn/simulator:__pkg__"],
)

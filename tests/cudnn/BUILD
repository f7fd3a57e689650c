load("//third_party:environments.bzl", "RELEASES")
load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

cc_library(
    name = "cuda_driver",
    hdrs = ["cuda_driver.h"],
    visibility = ["//tests/cudnn/simulator:__pkg__"],
)

cc_library(
    name = "standalone_main",
    srcs = ["standalone.cc"],
    deps = [
        ":cuda_driver",
        "//ops/cudnn:convolution",
    ],
)

# One file, to copy to a machine with a GPU and cuDNN.
cc_binary(
    name = "standalone",
    deps = [":standalone_main"],
)

# The same program on the simulator, which brings the TensorFlow-free part under the sanitizers.
cc_test(
    name = "standalone_test",
    size = "small",
    data = ["//tests/cudnn/simulator:libcuda.so.1"],
    env = {"LD_LIBRARY_PATH": "tests/cudnn/simulator"},
    deps = [":standalone_main"],
)

pytest_test(
    name = "cudnn_test",
    size = "medium",
    srcs = ["cudnn_test.py"],
    data = [
        "//tests/cudnn/simulator:libsimulator.so",
        "//tests/cudnn/simulator:native_stream",
    ],
    deps = [
        "on_any_gpu.py",
        "on_simulator.py",
        "simulation.py",
        "//tests/support",
    ],
)

# The pinned TensorFlow has no CUDA libraries, so this takes --test_env=GPU_PYTHON=PATH.
pytest_test(
    name = "gpu_test",
    size = "medium",
    srcs = ["gpu_test.py"],
    release = RELEASES.keys()[-1],
    tags = [
        "external",
        "local",
        "manual",
    ],
    deps = ["on_any_gpu.py"],
)

package(default_visibility = ["//plugin/plan:__pkg__"])

# One file for each family of ops. Most register themselves, so nothing refers to them.
cc_library(
    name = "kernels",
    srcs = glob(["*.cc"]) + [
        "depthwise.h",
        "equation.h",
        "windows.h",
    ],
    hdrs = [
        "bands.h",
        "byte_table.h",
        "contraction.h",
        "copy.h",
        "kernel.h",
        "patch.h",
        "random.h",
        "rows.h",
        "typed_contraction.h",
    ],
    deps = [
        "//plugin/compute:convolution",
        "//plugin/compute:depthwise",
        "//plugin/compute:finite",
        "//plugin/compute:gemm",
        "//plugin/compute:gemm_types",
        "//plugin/compute:gemv",
        "//plugin/compute:largest",
        "//plugin/compute:layout",
        "//plugin/compute:philox",
        "//plugin/compute:pool",
        "//plugin/compute:rearrange",
        "//plugin/compute:resize",
        "//plugin/compute:row_sums",
        "//plugin/compute:softmax",
        "//plugin/compute:stored_matrix",
        "//plugin/compute:warp",
        "//plugin/compute:winograd",
        "//plugin/compute:workers",
        "//plugin/ir",
    ],
    alwayslink = True,
)

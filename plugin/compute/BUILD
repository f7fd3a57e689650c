load(":simd.bzl", "simd_library")

package(default_visibility = [
    "//ops:__subpackages__",
    "//plugin:__subpackages__",
])

cc_library(
    name = "isa",
    srcs = ["isa.cc"],
    hdrs = [
        "isa.h",
        "simd.h",
    ],
    textual_hdrs = glob(["*-inl.h"]),
    deps = [
        ":layout",
        "@toolchain//:highway",
    ],
)

cc_library(
    name = "workers",
    hdrs = [
        "lookahead.h",
        "workers.h",
    ],
)

cc_library(
    name = "layout",
    hdrs = [
        "axis.h",
        "dtype.h",
        "epilogue.h",
        "window.h",
    ],
)

simd_library(
    name = "gemm_tiles",
    textual_hdrs = [
        "gemm_copies-inl.h",
        "gemm_even-inl.h",
        "gemm_fetching.h",
        "gemm_thin-inl.h",
        "gemm_tile-inl.h",
        "gemm_unrolled-inl.h",
    ],
    visibility = ["//plugin/compute:__subpackages__"],
    deps = [":layout"],
)

simd_library(
    name = "gemm_inner_tiles",
    deps = [":gemm_tiles"],
)

simd_library(
    name = "gemm_sparse_tiles",
    deps = [":gemm_tiles"],
)

cc_library(
    name = "gemm",
    srcs = [
        "gemm.cc",
        "gemm_block.cc",
        "gemm_block.h",
        "gemm_inner.cc",
        "gemm_inner_columns.cc",
        "gemm_inner_columns.h",
        "gemm_packing.cc",
        "gemm_rows.cc",
        "gemm_rows.h",
        "gemm_sparse.cc",
    ],
    hdrs = [
        "gemm.h",
        "gemm_inner.h",
        "gemm_panels.h",
        "gemm_sparse.h",
    ],
    deps = [
        ":gemm_inner_tiles",
        ":gemm_sparse_tiles",
        ":gemm_tiles",
        ":gemm_words",
        ":isa",
        ":layout",
        ":rearrange",
        ":workers",
    ],
)

simd_library(
    name = "gemm_words",
    deps = [":gemm_tiles"],
)

cc_library(
    name = "gemm_types",
    srcs = ["gemm_types.cc"],
    hdrs = ["gemm_types.h"],
    deps = [
        ":gemm",
        ":gemm_words",
        ":gemv",
        ":isa",
    ],
)

cc_library(
    name = "stored_matrix",
    srcs = [
        "gemv_codes.cc",
        "gemv_codes.h",
        "stored_matrix.cc",
    ],
    hdrs = ["stored_matrix.h"],
    deps = [
        ":gemm",
        ":gemm_tiles",
        ":gemv",
        ":isa",
        ":tile_functions",
    ],
)

cc_library(
    name = "convolution",
    srcs = [
        "convolution.cc",
        "few_channels.cc",
        "patches.h",
        "sparse_gradients.cc",
    ],
    hdrs = [
        "convolution.h",
        "few_channels.h",
        "sparse_gradients.h",
    ],
    deps = [
        ":finite",
        ":gemm",
        ":layout",
        ":phases",
        ":rearrange",
        ":winograd",
        ":workers",
    ],
)

simd_library(
    name = "gemv",
    deps = [":gemm"],
)

simd_library(name = "peak")

cc_library(
    name = "phases",
    srcs = ["phases.cc"],
    hdrs = ["phases.h"],
    deps = [
        ":layout",
        ":workers",
    ],
)

simd_library(
    name = "depthwise",
    deps = [
        ":depthwise3",
        ":depthwise_lines",
        ":depthwise_wide",
        ":finite",
        ":gemm",
        ":gemm_tiles",
        ":phases",
    ],
)

simd_library(name = "depthwise3")

simd_library(
    name = "depthwise_lines",
    deps = [
        ":depthwise3",
        ":gemm_tiles",
    ],
)

simd_library(
    name = "depthwise_wide",
    deps = [":gemm_tiles"],
)

simd_library(name = "finite")

simd_library(name = "largest")

simd_library(name = "magnitudes")

simd_library(name = "pool")

simd_library(name = "rearrange")

simd_library(name = "resize")

simd_library(name = "warp")

simd_library(name = "row_sums")

simd_library(name = "softmax")

simd_library(
    name = "elementwise",
    has_float64 = True,
)

simd_library(
    name = "column_chain",
    deps = [":elementwise"],
)

simd_library(
    name = "tile_functions",
    has_float64 = True,
)

cc_library(
    name = "fused_loop",
    srcs = [
        "fused_loop.cc",
        "fused_loop_compile.cc",
        "fused_loop_passes.cc",
        "fused_loop_passes.h",
        "prefetcher.h",
    ],
    hdrs = ["fused_loop.h"],
    deps = [
        ":column_chain",
        ":elementwise",
        ":isa",
        ":layout",
        ":tile_functions",
        ":workers",
    ],
)

simd_library(
    name = "winograd_tiles",
    deps = [":gemm_tiles"],
)

cc_library(
    name = "winograd",
    srcs = [
        "winograd.cc",
        "winograd_guard.cc",
        "winograd_guard.h",
        "winograd_stacks.cc",
    ],
    hdrs = ["winograd.h"],
    deps = [
        ":finite",
        ":gemm",
        ":isa",
        ":layout",
        ":magnitudes",
        ":rearrange",
        ":winograd_tiles",
    ],
)

# One binary, so that each emulated CPU runs one program.
cc_test(
    name = "compute_test",
    srcs = glob(["*_test.cc"]) + ["testing.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":column_chain",
        ":convolution",
        ":depthwise",
        ":depthwise_lines",
        ":depthwise_wide",
        ":elementwise",
        ":fused_loop",
        ":gemm",
        ":gemm_tiles",
        ":gemm_types",
        ":gemv",
        ":largest",
        ":philox",
        ":pool",
        ":rearrange",
        ":resize",
        ":softmax",
        ":stored_matrix",
        ":tile_functions",
        ":warp",
        ":winograd",
        "//plugin/compute/attention",
        "@toolchain//:doctest",
    ],
)

simd_library(name = "philox")

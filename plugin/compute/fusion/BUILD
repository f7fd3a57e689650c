package(default_visibility = [
    "//plugin/graph:__pkg__",
    "//plugin/kernels:__pkg__",
    "//plugin/placement:__pkg__",
])

cc_library(
    name = "fusion",
    srcs = [
        "head.cc",
        "loop.cc",
        "pairs.cc",
        "plan.cc",
        "prefetcher.h",
        "program.cc",
        "values.cc",
    ],
    hdrs = [
        "loop.h",
        "plan.h",
        "program.h",
        "values.h",
    ],
    deps = [
        "//plugin/compute:elementwise",
        "//plugin/compute:isa",
        "//plugin/compute:layout",
        "//plugin/compute:runtime",
    ],
)

package(default_visibility = ["//plugin:__subpackages__"])

cc_library(
    name = "weight_cache",
    srcs = [
        "dlpack.cc",
        "weight_cache.cc",
    ],
    hdrs = [
        "dlpack.h",
        "weight_cache.h",
    ],
    deps = [
        "//plugin/compute:workers",
        "//plugin/device:machine_memory",
    ],
)

cc_library(
    name = "threads",
    srcs = [
        "thread_scratch.cc",
        "thread_team.cc",
    ],
    hdrs = [
        "thread_scratch.h",
        "thread_team.h",
    ],
    deps = ["//plugin/compute:workers"],
)

cc_library(
    name = "runtime",
    srcs = [
        "executable.cc",
        "execution.cc",
        "execution.h",
        "loops.cc",
        "plan_cache.cc",
        "slices.cc",
        "steps.cc",
        "updates.cc",
    ],
    hdrs = [
        "executable.h",
        "plan_cache.h",
    ],
    deps = [
        ":weight_cache",
        "//plugin/plan",
    ],
)

cc_test(
    name = "weight_cache_test",
    size = "small",
    srcs = ["weight_cache_test.cc"],
    deps = [
        ":weight_cache",
        "@toolchain//:doctest",
    ],
)

cc_test(
    name = "runtime_test",
    size = "medium",
    srcs = [
        "executable_test.cc",
        "random_graphs_test.cc",
        "thread_team_test.cc",
    ],
    deps = [
        ":runtime",
        ":threads",
        "//plugin/ir:testing",
        "//plugin/passes",
        "@toolchain//:doctest",
    ],
)

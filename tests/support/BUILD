filegroup(
    name = "support",
    testonly = True,
    srcs = glob(["*.py"]),
    visibility = ["//tests:__subpackages__"],
)

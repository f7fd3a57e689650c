load("//tools/rules:python.bzl", "python_binary")

python_binary(
    name = "pack",
    srcs = ["pack.py"],
    module = "tools.release.pack",
    visibility = ["//visibility:public"],
    with_wheel = False,
)

python_binary(
    name = "release",
    srcs = ["release.py"],
    arguments = ["$(rootpath //:wheel)"],
    data = ["//:wheel"],
    module = "tools.release.release",
    with_wheel = False,
)

load("//tools/rules:wheel.bzl", "wheel")

filegroup(
    name = "sources",
    srcs = glob([
        "**/*.py",
        "**/py.typed",
        "*.pth",
    ]),
)

wheel(
    name = "wheel",
    architecture = select({
        "@platforms//cpu:aarch64": "aarch64",
        "@platforms//cpu:x86_64": "x86_64",
    }),
    contents = {
        "//plugin/loader:libtenon_loader.so": "tensorflow-plugins",
        ":sources": ".",
    },
    libraries = [
        "//ops:tenon_ops",
        "//plugin:tenon_core",
    ],
    visibility = ["//visibility:public"],
)

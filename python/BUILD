load("//tools/rules:tensorflow.bzl", "every_release")
load("//tools/rules:wheel.bzl", "wheel")

filegroup(
    name = "sources",
    srcs = glob([
        "**/*.h",
        "**/*.py",
        "**/py.typed",
        "**/rthooks.dat",
        "*.pth",
    ]),
)

LIBRARIES = [
    "//ops:tenon_ops",
    "//plugin:tenon_core",
]

[
    wheel(
        name = name,
        contents = {
            "//plugin:libtenon_loader.so": "tensorflow-plugins",
            # The suffix keeps pip from compiling them.
            "//tools/new:kit": "tensorflow_tenon/_new/kit/{path}.in",
            ":sources": ".",
        },
        libraries = libraries,
        package = "tensorflow_tenon",
        tags = ["manual"],
        visibility = ["//visibility:public"],
    )
    for name, libraries in {
        # For every TensorFlow release.
        "release_wheel": [file for library in LIBRARIES for file in every_release(library)],
        # For the one that --tensorflow selects, which builds sooner.
        "wheel": LIBRARIES,
    }.items()
]

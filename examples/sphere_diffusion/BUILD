load("//tools/rules:python.bzl", "python_binary")

exports_files(["learn_diffusion.py"])

python_binary(
    name = "sphere_diffusion",
    srcs = ["learn_diffusion.py"],
    module = "examples.sphere_diffusion.learn_diffusion",
)

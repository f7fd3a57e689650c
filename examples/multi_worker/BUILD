load("//tools/rules:python.bzl", "python_binary")

exports_files(["train.py"])

python_binary(
    name = "multi_worker",
    srcs = ["train.py"],
    module = "examples.multi_worker.train",
)

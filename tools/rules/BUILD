load(":tensorflow.bzl", "build_parameters")

package(default_visibility = ["//visibility:public"])

exports_files(["launch.py"])

build_parameters(name = "tensorflow")

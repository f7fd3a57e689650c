exports_files(["bazel"])

exports_files([
    "LICENSE",
    "README.md",
    "pyproject.toml",
])

alias(
    name = "wheel",
    actual = "//python:wheel",
    visibility = ["//visibility:public"],
)

workspace(name = "tenon")

load("//third_party:repositories.bzl", "tenon_repositories")

tenon_repositories()

register_toolchains(
    "@toolchain//:x86_64",
    "@toolchain//:aarch64",
)

"""Libraries of SIMD code."""

def simd_library(name, deps = [], has_float64 = False, **kwargs):
    """NAME.cc, which Highway includes again for each target, with its header NAME.h.

    Args:
      name: the name.
      deps: what it needs beside Highway and the shared SIMD helpers.
      has_float64: whether the source is compiled a second time, for doubles.
      **kwargs: as for cc_library.
    """
    deps = deps + ["//plugin/compute:isa", "//plugin/compute:workers"]
    if has_float64:
        native.cc_library(
            name = name + "_float64",
            srcs = [name + ".cc", name + ".h"],
            local_defines = ["TENON_FLOAT64"],
            deps = deps,
        )
        deps = deps + [name + "_float64"]
    native.cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        deps = deps,
        **kwargs
    )

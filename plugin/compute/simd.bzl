"""Libraries of SIMD code."""

def simd_library(name, deps = [], **kwargs):
    """NAME.cc, which Highway includes again for each target, with its header NAME.h.

    Args:
      name: the name.
      deps: what it needs beside Highway and the shared SIMD helpers.
      **kwargs: as for cc_library.
    """
    native.cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        deps = deps + ["//plugin/compute:isa", "//plugin/compute:workers"],
        **kwargs
    )

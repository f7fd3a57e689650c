"""Builds MINI. Tests build it again, with a sanitizer or with one source replaced."""

load("//tools/rules:tensorflow.bzl", "shared_library")

_PACKAGE = "//examples/minimal_device"

# Each is NAME.cc and a library NAME.
PARTS = ["conv2d", "driver", "platform", "plugin", "variables"]

def mini_plugin(name, sources = {}, **kwargs):
    """Links the plugin.

    Args:
      name: the file's name.
      sources: for parts that are to be compiled afresh, the source of each.
      **kwargs: as for shared_library.
    """
    shared_library(
        name = name,
        srcs = sources.values(),
        exports = ["SE_InitPlugin", "TF_InitKernel"],
        deps = ["%s:%s" % (_PACKAGE, part) for part in PARTS if part not in sources] + [
            _PACKAGE + ":kernel_headers",
            # 2.22 puts a version on its symbols. Linked to those, the library would not load in
            # 2.21 even to stand down.
            "//tools/rules:framework_2.21",
        ],
        **kwargs
    )

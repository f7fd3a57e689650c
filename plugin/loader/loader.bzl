"""The library that TensorFlow loads in a plugin's place."""

load("//tools/rules:tensorflow.bzl", "shared_library")

def plugin_loader(name, package, distribution, releases, deps = [], **kwargs):
    """Builds libNAME_loader.so, which opens PACKAGE/lib/RELEASE/libNAME_core.so.

    Args:
      name: the plugin's name, which starts its messages.
      package: the Python package that holds the cores.
      distribution: the name that pip knows the wheel by.
      releases: those of TensorFlow that have a core.
      deps: a library that defines PluginIsSwitchedOff, if the plugin has such a setting.
      **kwargs: the attributes of every rule.
    """
    file = "lib%s_loader.so" % name
    texts = {"DISTRIBUTION": distribution, "NAME": name, "PACKAGE": package, "RELEASES": " ".join(releases)}
    shared_library(
        name = file,
        srcs = ["//plugin/loader:loader.c"],
        linkopts = ["-Wl,-soname," + file],
        local_defines = ["PLUGIN_%s='\"%s\"'" % item for item in texts.items()],
        exports = ["SE_InitPlugin", "TF_Init*"],
        deps = deps + ["//plugin/loader:stand_down"],
        **kwargs
    )

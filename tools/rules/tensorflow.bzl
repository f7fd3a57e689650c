"""C++ targets that depend on TensorFlow, whose ABI differs in every release."""

load("//third_party:environments.bzl", "ARCHITECTURES", "RELEASES")

def _release_flag_impl(ctx):
    if ctx.build_setting_value not in RELEASES:
        fail("--tensorflow must be one of: " + ", ".join(RELEASES))
    return []

_release_flag = rule(implementation = _release_flag_impl, build_setting = config.string(flag = True))

def build_parameters(name):
    """Declares the release flag, the platforms, and TensorFlow's targets for each release.

    Args:
      name: the flag's name.
    """
    _release_flag(name = name, build_setting_default = RELEASES.keys()[-1])
    native.config_setting(name = "optimized", values = {"compilation_mode": "opt"})
    for architecture in ARCHITECTURES:
        native.platform(
            name = "linux_" + architecture,
            constraint_values = ["@platforms//os:linux", "@platforms//cpu:" + architecture],
        )
    for release in RELEASES:
        native.config_setting(name = "is_" + release, flag_values = {name: release})
        for target in ["c_headers", "cc", "framework", "headers"]:
            native.alias(
                name = "%s_%s" % (target, release),
                actual = select({
                    "@platforms//cpu:" + a: "@tensorflow-%s-%s//:%s" % (release, a, target)
                    for a in ARCHITECTURES
                }),
                tags = ["manual"],
            )

    # The C API only grows, so the newest headers serve every release.
    native.alias(name = "c_headers", actual = ":c_headers_" + RELEASES.keys()[-1])

def by_release(pattern):
    """Returns a select() of `pattern`, with {release} filled in from --tensorflow."""
    return select({"//tools/rules:is_" + r: pattern.format(release = r) for r in RELEASES})

def _for_release(labels, release):
    return ["%s_%s" % (native.package_relative_label(label), release) for label in labels]

def tf_cc_library(name, deps = [], tf_deps = [], **kwargs):
    """A library that includes TensorFlow's C++ headers: NAME_RELEASE for each release.

    NAME itself is the one that --tensorflow selects.

    Args:
      name: the name.
      deps: ordinary libraries, which all releases share.
      tf_deps: other tf_cc_library targets.
      **kwargs: as for cc_library.
    """
    tensorflow = ["//tools/rules:headers", "//tools/rules:framework"]
    for release in RELEASES:
        native.cc_library(
            name = "%s_%s" % (name, release),
            # What one release deprecates, the one before has no replacement for.
            copts = ["-Wno-deprecated-declarations"],
            deps = deps + _for_release(tf_deps + tensorflow, release),
            tags = ["manual"],
            **kwargs
        )
    native.alias(
        name = name,
        actual = by_release(":%s_{release}" % name),
        visibility = kwargs.get("visibility"),
    )

def shared_library(name, exports = [], linkopts = [], allow_undefined = False, keep_lines = False, **kwargs):
    """A shared library that exports only the symbols matching `exports`.

    The rest must be hidden: TensorFlow crashes if it binds to our static libstdc++, and it has
    a Highway of its own.

    Args:
      name: the file's name.
      exports: patterns of C symbols.
      linkopts: further linker flags.
      allow_undefined: whether symbols may be left for the loading process to supply.
      keep_lines: whether an optimized build keeps its debugging information.
      **kwargs: as for cc_binary.
    """
    script = name + ".lds"
    visible = "global: %s;" % "; ".join(exports) if exports else ""
    native.genrule(name = name + "_exports", outs = [script], cmd = "echo '{ %s local: *; };' > $@" % visible)

    # The static libstdc++ brings megabytes of debugging information. Symbols stay, for backtraces.
    strip = select({"//tools/rules:optimized": ["-Wl,--strip-debug"], "//conditions:default": []})
    native.cc_binary(
        name = name,
        additional_linker_inputs = [script],
        linkopts = linkopts + ["-Wl,--version-script=$(location %s)" % script] +
                   ([] if allow_undefined else ["-Wl,-z,defs"]) + ([] if keep_lines else strip),
        linkshared = True,
        **kwargs
    )

def every_release(library):
    """Returns the labels of a tf_shared_library's files, one for each release."""
    package, name = library.split(":")
    return ["%s:%s/lib%s.so" % (package, release, name) for release in RELEASES]

def tf_shared_library(name, deps = [], tf_deps = [], **kwargs):
    """A shared_library for each release: RELEASE/libNAME.so. NAME follows --tensorflow.

    Args:
      name: the name.
      deps: ordinary libraries.
      tf_deps: tf_cc_library targets.
      **kwargs: as for shared_library.
    """
    for release in RELEASES:
        shared_library(
            name = "%s/lib%s.so" % (release, name),
            deps = deps + _for_release(tf_deps, release),
            tags = ["manual"],
            **kwargs
        )
    native.alias(
        name = name,
        actual = by_release(":{release}/lib%s.so" % name),
        visibility = kwargs.get("visibility"),
    )

"""MINI with one mistake, made in a copy of its source."""

load("//examples/minimal_device:plugin.bzl", "mini_plugin")

def planted_plugin(name, part, edit):
    """Builds libmini_NAME.so.

    Args:
      name: the mistake.
      part: the source to copy, without `.cc`.
      edit: a sed script without single quotes. The build fails if it changes nothing.
    """
    native.genrule(
        name = name,
        srcs = ["//examples/minimal_device:%s.cc" % part],
        outs = [name + ".cc"],
        cmd = "sed '%s' $< > $@ && ! cmp -s $< $@" % edit,
    )
    mini_plugin(name = "libmini_%s.so" % name, sources = {part: name + ".cc"})

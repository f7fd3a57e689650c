"""Builds targets for aarch64 beside the x86_64 ones, in one command."""

def _to_aarch64_impl(_settings, _attr):
    return {"//command_line_option:platforms": ["//tools/rules:linux_aarch64"]}

# It changes nothing else, so that all who need a file for aarch64 share one build of it.
_to_aarch64 = transition(
    implementation = _to_aarch64_impl,
    inputs = [],
    outputs = ["//command_line_option:platforms"],
)

def _for_aarch64_impl(ctx):
    # Runfiles are named by package and target alone, so the originals would collide with x86_64's.
    copies = []
    for file in ctx.files.srcs:
        declare = ctx.actions.declare_directory if file.is_directory else ctx.actions.declare_file
        copies.append(declare("%s/%s" % (ctx.label.name, file.basename)))
        ctx.actions.run_shell(
            command = 'cp -RLT "$1" "$2"',
            arguments = [file.path, copies[-1].path],
            inputs = [file],
            outputs = [copies[-1]],
            mnemonic = "Copy",
        )
    return DefaultInfo(files = depset(copies))

for_aarch64 = rule(
    implementation = _for_aarch64_impl,
    doc = "The outputs of `srcs`, built for aarch64, in a folder named after this target.",
    attrs = {"srcs": attr.label_list(cfg = _to_aarch64)},
)

"""Packs a wheel."""

def _wheel_impl(ctx):
    # The file's name holds the version, which only pyproject.toml knows, so the output is a folder.
    folder = ctx.actions.declare_directory(ctx.label.name)
    members = {}
    for target, destination in ctx.attr.contents.items():
        for file in target.files.to_list():
            in_package = file.short_path.removeprefix(ctx.label.package + "/")
            members[in_package if destination == "." else destination + "/" + file.basename] = file
    for file in ctx.files.libraries:
        members["tensorflow_tenon/lib/" + "/".join(file.path.split("/")[-2:])] = file
    arguments = ctx.actions.args()
    arguments.add(folder.path, format = "--out=%s")
    arguments.add(ctx.attr.architecture, format = "--architecture=%s")
    arguments.add_all(["%s=%s" % (name, file.path) for name, file in members.items()])
    ctx.actions.run(
        executable = ctx.executable._packer,
        arguments = [arguments],
        inputs = members.values() + ctx.files._metadata,
        outputs = [folder],
        mnemonic = "Wheel",
    )
    return DefaultInfo(files = depset([folder]))

wheel = rule(
    implementation = _wheel_impl,
    doc = "A folder that holds one wheel, for the target platform.",
    attrs = {
        "architecture": attr.string(mandatory = True),
        "contents": attr.label_keyed_string_dict(
            allow_files = True,
            doc = "Files, each with its folder in the wheel. `.` keeps the path in this package.",
        ),
        "libraries": attr.label_list(doc = "tf_shared_library files, which go to lib/RELEASE."),
        "_metadata": attr.label_list(
            allow_files = True,
            default = ["//:LICENSE", "//:README.md", "//:pyproject.toml", "//third_party:licenses"],
        ),
        "_packer": attr.label(default = "//tools/release:pack", executable = True, cfg = "exec"),
    },
)

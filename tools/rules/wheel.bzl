"""Packs a wheel."""

def _member(file, destination):
    if destination == ".":
        return file.short_path.removeprefix("python/")
    if "{path}" in destination:
        return destination.format(path = file.short_path)
    return destination + "/" + file.basename

def _wheel_impl(ctx):
    # The file's name holds the version, which only pyproject.toml knows, so the output is a folder.
    folder = ctx.actions.declare_directory(ctx.label.name)
    members = {}
    for target, destination in ctx.attr.contents.items():
        for file in target.files.to_list():
            members[_member(file, destination)] = file
    for file in ctx.files.libraries:
        members["/".join([ctx.attr.package, "lib"] + file.path.split("/")[-2:])] = file
    is_arm = ctx.target_platform_has_constraint(ctx.attr._aarch64[platform_common.ConstraintValueInfo])
    arguments = ctx.actions.args()
    arguments.add(folder.path, format = "--out=%s")
    arguments.add("aarch64" if is_arm else "x86_64", format = "--architecture=%s")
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
        "contents": attr.label_keyed_string_dict(
            allow_files = True,
            doc = "Files, each with its folder in the wheel. `.` keeps the path under python/, " +
                  "and a name with {path} in it has the whole path filled in.",
        ),
        "libraries": attr.label_list(doc = "tf_shared_library files, which go to PACKAGE/lib/RELEASE."),
        "package": attr.string(mandatory = True, doc = "The name that Python imports."),
        "_aarch64": attr.label(default = "@platforms//cpu:aarch64"),
        "_metadata": attr.label_list(
            allow_files = True,
            default = ["//:LICENSE", "//:README.md", "//:pyproject.toml", "//third_party:licenses"],
        ),
        "_packer": attr.label(default = "//tools/release:pack", executable = True, cfg = "exec"),
    },
)

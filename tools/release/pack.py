"""Packs NAME=FILE arguments and pyproject.toml's metadata into a wheel, reproducibly."""

import base64
import hashlib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomllib
from absl import app, flags

_OUT = flags.DEFINE_string("out", None, "The folder to write to.", required=True)
_ARCHITECTURE = flags.DEFINE_string("architecture", None, "x86_64 or aarch64.", required=True)


def _tensorflow_requirement(members: Iterable[str]) -> str:
    """Returns the requirement that allows just the releases that these files hold a library for."""
    folders = {Path(name).parent.name for name in members if Path(name).match("lib/2.*/*.so")}
    minors = [int(folder.removeprefix("2.")) for folder in folders]
    gaps = [f"!=2.{minor}.*" for minor in range(min(minors), max(minors)) if minor not in minors]
    return "tensorflow" + ",".join([f">=2.{min(minors)}", f"<2.{max(minors) + 1}", *gaps])


def _metadata(project: dict[str, Any], licenses: list[Path], tensorflow: str) -> str:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", project["name"]),
        ("Version", project["version"]),
        ("Summary", project["description"]),
        ("Requires-Python", project["requires-python"]),
        ("License-Expression", project["license"]),
        *(("License-File", path) for path in licenses),
        ("Description-Content-Type", "text/markdown"),
        *(("Requires-Dist", requirement) for requirement in project["dependencies"]),
        ("Provides-Extra", "tensorflow"),
        ("Requires-Dist", f'{tensorflow}; extra == "tensorflow"'),
    ]
    header = "".join(f"{key}: {value}\n" for key, value in fields)
    return f"{header}\n{Path(project['readme']).read_text()}"


def _entry_points(project: dict[str, Any]) -> str:
    groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    lines = []
    for group, entries in groups.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), ""]
    return "\n".join(lines)


def _record(members: dict[str, bytes], own_name: str) -> str:
    lines = []
    for name, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={digest},{len(data)}\n")
    return "".join(lines) + f"{own_name},,\n"


def main(argv: list[str]) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    stem = f"{project['name'].replace('-', '_')}-{project['version']}"
    tag = f"py3-none-manylinux2014_{_ARCHITECTURE.value}"
    sources = sorted(argument.split("=", 1) for argument in argv[1:])
    members = {name: Path(source).read_bytes() for name, source in sources}
    licenses = sorted(path for pattern in project["license-files"] for path in Path().glob(pattern))
    for name, text in {
        **{f"licenses/{path}": path.read_text() for path in licenses},
        "METADATA": _metadata(project, licenses, _tensorflow_requirement(members)),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: tenon\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": _entry_points(project),
    }.items():
        members[f"{stem}.dist-info/{name}"] = text.encode()
    record = f"{stem}.dist-info/RECORD"
    members[record] = _record(members, record).encode()

    with zipfile.ZipFile(Path(_OUT.value, f"{stem}-{tag}.whl"), "w") as wheel:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)  # Dated 1980, whenever it is built.
            entry.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    app.run(main)

"""Packs NAME=FILE arguments and pyproject.toml's metadata into a wheel, reproducibly."""

import base64
import hashlib
import zipfile
from pathlib import Path
from typing import Any

import tomllib
from absl import app, flags

_OUT = flags.DEFINE_string("out", None, "The folder to write to.", required=True)
_ARCHITECTURE = flags.DEFINE_string("architecture", None, "x86_64 or aarch64.", required=True)


def _metadata(project: dict[str, Any]) -> str:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", project["name"]),
        ("Version", project["version"]),
        ("Summary", project["description"]),
        ("Requires-Python", project["requires-python"]),
        ("License-Expression", project["license"]),
        ("License-File", "LICENSE"),
        ("Description-Content-Type", "text/markdown"),
        *(("Requires-Dist", requirement) for requirement in project["dependencies"]),
    ]
    for extra, requirements in project["optional-dependencies"].items():
        fields.append(("Provides-Extra", extra))
        fields += [("Requires-Dist", f'{r}; extra == "{extra}"') for r in requirements]
    header = "".join(f"{key}: {value}\n" for key, value in fields)
    return f"{header}\n{Path(project['readme']).read_text()}"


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
    scripts = "".join(f"{name} = {target}\n" for name, target in project.get("scripts", {}).items())
    sources = sorted(argument.split("=", 1) for argument in argv[1:])
    members = {name: Path(source).read_bytes() for name, source in sources}
    for name, text in {
        "licenses/LICENSE": Path("LICENSE").read_text(),
        "METADATA": _metadata(project),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: tenon\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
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

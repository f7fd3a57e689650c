"""Turns the files of Tenon's repository that the wheel carries into those of a project.

Both functions return contents by their path in the project.
"""

import importlib.metadata
import io
import zipfile
from pathlib import Path, PurePath

from tensorflow_tenon._new import names

_KIT = Path(__file__).with_name("kit")
_SHARED = (".bazelrc", ".bazelversion", "third_party/", "tools/")
_TEMPLATES, _MINI = "tools/new/", "examples/minimal_device/"
# A device's project shares these too.
_MOVED = {"plugin/device/conformance": "tools/conformance", "plugin/loader": "tools/loader"}


def _read() -> dict[str, str]:
    files = sorted(path for path in _KIT.rglob("*.in") if path.is_file())
    return {str(path.relative_to(_KIT).with_suffix("")): path.read_text("utf-8") for path in files}


def _is_archived(file: PurePath) -> bool:
    """Leaves out the kit, and what differs between two installations of one wheel."""
    if file.parts[0].endswith(".dist-info"):
        return file.parts[1] in ("METADATA", "licenses")
    return {"..", "__pycache__", _KIT.name}.isdisjoint(file.parts)


def _installed_tenon() -> bytes:
    """Returns an archive of this installation, so that the project's tests fetch nothing for it."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in sorted(importlib.metadata.files("tensorflow-tenon") or []):
            if _is_archived(file):
                # Without a date, the same installation gives the same bytes.
                archive.writestr(
                    zipfile.ZipInfo(str(file)), file.read_binary(), zipfile.ZIP_DEFLATED
                )
    return buffer.getvalue()


def shared(kind: str) -> dict[str, bytes]:
    """The files that stay Tenon's, and that an update replaces."""
    files = {"tools/tenon.zip": _installed_tenon()}
    for path, text in _read().items():
        if path.startswith(_SHARED) and not path.startswith(_TEMPLATES):
            files[path] = text.encode()
        elif kind == "device" and path.startswith(tuple(_MOVED)):
            files[names.replace(path, _MOVED)] = names.replace(text, _MOVED).encode()
    return files


def own(kind: str, name: str) -> dict[str, bytes]:
    """The files that become the author's."""
    files, spellings = {}, names.in_templates(name)
    for path, text in _read().items():
        folder, _, inner = path.removeprefix(_TEMPLATES).partition("/")
        if path in (".gitignore", "LICENSE"):
            files[path] = text
        elif path.startswith(_TEMPLATES) and folder in ("common", kind):
            files[names.replace(inner, spellings).removesuffix(".in")] = names.replace(
                text, spellings
            )
        elif path.startswith(_MINI) and kind == "device":
            files[path.replace(_MINI, "src/")] = names.replace(text, names.in_mini(name) | _MOVED)
    return {path: text.encode() for path, text in files.items()}

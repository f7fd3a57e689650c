"""Writes a project's folder, and later brings Tenon's share of it up to date."""

import hashlib
import importlib.metadata
import json
from pathlib import Path

from tensorflow_tenon._new import files, names

# Lists Tenon's files with their hashes, so that an update overwrites nothing of the author's.
_RECORD = "tools/tenon.json"
_PROGRAMS = {"tools/bazel"}


class ProjectError(Exception):
    """Its message is all that the user needs. Nothing has been written."""


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _record(kind: str, shared: dict[str, bytes]) -> bytes:
    hashes = {path: _hash(data) for path, data in sorted(shared.items())}
    version = importlib.metadata.version("tensorflow-tenon")
    return f"{json.dumps({'kind': kind, 'tenon': version, 'files': hashes}, indent=2)}\n".encode()


def _write(folder: Path, contents: dict[str, bytes]) -> None:
    for name, data in contents.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if name in _PROGRAMS:
            path.chmod(0o755)


def create(kind: str, folder: Path) -> list[str]:
    """Writes a project that is named after its folder. Returns the author's files."""
    name = folder.resolve().name
    if problem := names.problem(name, kind):
        raise ProjectError(f"{name!r} cannot name a project: {problem}")
    if folder.exists() and (not folder.is_dir() or {p.name for p in folder.iterdir()} - {".git"}):
        raise ProjectError(f"{folder} is there already; give a new or an empty folder")
    own, shared = files.own(kind, name), files.shared(kind)
    _write(folder, own | shared | {_RECORD: _record(kind, shared)})
    return sorted(own)


def update(folder: Path) -> list[str]:
    """Replaces Tenon's files with those of this installation. Returns the ones that changed."""
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        kind, old = record["kind"], dict(record["files"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ProjectError(f"{folder} has no {_RECORD} that `tenon new` wrote: {error}") from error
    shared = files.shared(kind)
    new = {path: _hash(data) for path, data in shared.items()}
    inside = [p for p in old | new if (folder / p).resolve().is_relative_to(folder.resolve())]
    found = {p: _hash((folder / p).read_bytes()) for p in inside if (folder / p).is_file()}
    if edited := [p for p, digest in found.items() if digest not in (old.get(p), new.get(p))]:
        raise ProjectError(
            f"an update would overwrite your changes to {', '.join(sorted(edited))}; "
            "move those files away, update, and make the changes again"
        )
    for path in found.keys() - new.keys():
        (folder / path).unlink()
    changed = {path: data for path, data in shared.items() if found.get(path) != new[path]}
    _write(folder, changed | {_RECORD: _record(kind, shared)})
    return sorted(changed.keys() | (found.keys() - new.keys()))

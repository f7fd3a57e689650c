"""Recognizes the files and folders that hold a model."""

import contextlib
import zipfile
from pathlib import Path
from typing import Literal

from tensorflow_tenon._doctor import elf

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_HDF5 = b"\x89HDF\r\n\x1a\n"
_KERAS_FILES = {"config.json", "metadata.json"}

Format = Literal["graph", "keras", "h5"]
# For a file whose start does not tell: protobuf has no signature, and damage may remove one.
_BY_SUFFIX: dict[str, Format] = {
    ".pb": "graph",
    ".pbtxt": "graph",
    ".keras": "keras",
    ".h5": "h5",
    ".hdf5": "h5",
}


def format_of(path: Path) -> Format | None:
    """A "graph" is a SavedModel or a frozen graph."""
    if path.is_dir():
        if any((path / name).is_file() for name in SAVED_MODEL_FILES):
            return "graph"
        return "keras" if all((path / name).is_file() for name in _KERAS_FILES) else None
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_HDF5):
        return "h5"
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if set(archive.namelist()) >= _KERAS_FILES:
            return "keras"
    # The reader of libraries knows what to say of a pointer that stands in for a large file.
    if start.startswith((elf.MAGIC, elf.LFS_POINTER)):
        return None
    return _BY_SUFFIX.get(path.suffix.lower())


def is_model(path: Path) -> bool:
    return format_of(path) is not None


def in_folder(folder: Path) -> list[Path]:
    """Returns the folder if it is a model, or else its SavedModels, as in NAME/VERSION/."""
    if is_model(folder):
        return [folder]
    patterns = [f"{levels}/{name}" for levels in ("*", "*/*") for name in SAVED_MODEL_FILES]
    return sorted({file.parent for pattern in patterns for file in folder.glob(pattern)})

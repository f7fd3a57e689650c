"""Recognizes the files and folders that hold a model. Imports no other package."""

import contextlib
import zipfile
from pathlib import Path
from typing import Literal

# "damaged" has the suffix of a Keras file, and the contents of neither "keras" nor "h5".
Format = Literal["keras", "h5", "damaged", "saved model", "graph", "text graph"]

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_KERAS_FILES = {"config.json", "metadata.json"}
_HDF5 = b"\x89HDF\r\n\x1a\n"
# For a file whose contents do not tell: protobuf has no signature, and damage may remove one.
_BY_SUFFIX: dict[str, Format] = {
    ".keras": "damaged",
    ".h5": "damaged",
    ".hdf5": "damaged",
    ".pb": "graph",
    ".pbtxt": "text graph",
}


def format_of(path: Path) -> Format | None:
    """Keras files go by their contents, since older versions wrote HDF5 under the name `.keras`."""
    if path.is_dir():
        if any((path / name).is_file() for name in SAVED_MODEL_FILES):
            return "saved model"
        return "keras" if all((path / name).is_file() for name in _KERAS_FILES) else None
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(len(_HDF5)) == _HDF5:
            return "h5"
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if set(archive.namelist()) >= _KERAS_FILES:
            return "keras"
    return "saved model" if path.name in SAVED_MODEL_FILES else _BY_SUFFIX.get(path.suffix.lower())

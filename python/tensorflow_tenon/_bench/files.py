"""What kind of model a path holds, and what the user says about it. Imports no other package."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

FORMATS = "a .keras file, a .h5 file, a SavedModel, a frozen graph (.pb, .pbtxt)"

_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_BY_SUFFIX = {
    ".keras": "damaged",
    ".h5": "damaged",
    ".hdf5": "damaged",
    ".pb": "graph",
    ".pbtxt": "text graph",
}


class ModelError(Exception):
    """A fault in a model's file or inputs, in one line that says what to do."""


def one_line(error: BaseException) -> str:
    if isinstance(error, ModelError):
        return " ".join(str(error).split())
    text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())
    # Keras wraps an error once for each level of a model, and the innermost has the cause.
    text = text.rpartition("Exception encountered: ")[2]
    # TensorFlow puts a Python stack between the failed node and the reason.
    text = re.sub(r"Graph execution error:.*File \"[^\"]*\", line \d+, in \S+ ", "", text)
    return f"{type(error).__name__}: {text.partition(' [Op:')[0][:300]}"


class Options(NamedTuple):
    """The flags for a user's model."""

    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # The name is "" for any input.
    inputs: str | None = None
    custom_objects: tuple[str, ...] = ()
    safe_mode: bool = True


DEFAULTS = Options()


def parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    """Reads `[NAME=]SIZES`, such as `ids=1,128` or `(1, 224, 224, 3)`."""
    name, _, sizes = text.rpartition("=")
    words = [word for word in re.split(r"[\s,x]+", sizes.strip(" ()[]")) if word]
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise ValueError(f"--shape={text} is not [NAME=]SIZES with sizes over 0, as in ids=1,128")
    return name.strip(), tuple(map(int, words))


def kind_of(path: Path) -> str | None:
    """Returns "keras", "h5", "damaged" for either, "saved model", "graph", "text graph" or None.

    Keras files go by their contents, since older versions wrote HDF5 under the name `.keras`.
    """
    if path.is_dir():
        if any((path / name).is_file() for name in _SAVED_MODEL_FILES):
            return "saved model"
        is_unzipped = (path / "config.json").is_file() and (path / "model.weights.h5").is_file()
        return "keras" if is_unzipped else None
    if not path.is_file():
        return None
    if path.name in _SAVED_MODEL_FILES:
        return "saved model"
    with path.open("rb") as file:
        if file.read(4) == b"\x89HDF":
            return "h5"
    try:
        with zipfile.ZipFile(path) as archive:
            if "config.json" in archive.namelist():
                return "keras"
    except zipfile.BadZipFile:
        pass
    return _BY_SUFFIX.get(path.suffix.lower())

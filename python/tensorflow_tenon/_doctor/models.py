"""Finds the models among the paths that the doctor is given."""

from pathlib import Path

from tensorflow_tenon import _model_files
from tensorflow_tenon._doctor import elf


def is_model(path: Path) -> bool:
    if path.is_file():
        with path.open("rb") as file:
            # The reader of libraries knows what to say of a pointer that stands in for a file.
            if file.read(64).startswith((elf.MAGIC, elf.LFS_POINTER)):
                return False
    return _model_files.format_of(path) is not None


def in_folder(folder: Path) -> list[Path]:
    """Returns the folder if it is a model, or else its SavedModels, as in NAME/VERSION/."""
    if is_model(folder):
        return [folder]
    names = _model_files.SAVED_MODEL_FILES
    patterns = [f"{levels}/{name}" for levels in ("*", "*/*") for name in names]
    return sorted({file.parent for pattern in patterns for file in folder.glob(pattern)})

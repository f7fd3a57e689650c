"""What the user says about a model's file, and its errors. Imports no other package."""

import re
from typing import NamedTuple

FORMATS = "a .keras file, a .h5 file, a SavedModel, a frozen graph (.pb, .pbtxt)"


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

"""Reads the timeline's lists of tensors, such as "float[2,3], int32[]"."""

import math
import re
from typing import NamedTuple

_RENAMED = {"float": "float32", "double": "float64", "half": "float16"}


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        bits = re.search(r"\d+$", self.dtype)
        return self.elements * (int(bits[0]) if bits else 8) // 8

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def parse(text: str) -> list[Tensor]:
    return [
        Tensor(_RENAMED.get(dtype, dtype), tuple(int(size) for size in sizes.split(",") if size))
        for dtype, sizes in re.findall(r"(\w+)\[([\d,]*)\]", text)
    ]

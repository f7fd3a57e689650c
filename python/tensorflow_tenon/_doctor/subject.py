"""A library as the checks see it: with its dependencies, and its part in its wheel."""

import dataclasses
import platform
import re
from pathlib import Path

from tensorflow_tenon._doctor import dependencies, elf, installed

# What TensorFlow looks up by name in a device plugin.
ENTRY_POINTS = {
    "SE_InitPlugin",
    "TFNPD_InitPlugin",
    "TF_InitGraph",
    "TF_InitKernel",
    "TF_InitProfiler",
}
_REGISTRARS = re.compile(r"TF_Register(OpDefinition|KernelBuilder)|OpKernelRegistrar|OpDefBuilder")
_OF_THE_CXX_API = re.compile(r"_Z[A-Z]*(10tensorflow|3tsl|3xla|15stream_executor)")


@dataclasses.dataclass
class Subject:
    """A library, with what its wheel promises if it came in one.

    `is_optional` says that its package works without it, and opens it only on demand.
    """

    library: elf.Library
    root: Path | None = None
    architecture: str = platform.machine()
    glibc: tuple[int, ...] | None = None
    is_optional: bool = False

    def __post_init__(self) -> None:
        self.name = str(self.library.path.relative_to(self.root or self.library.path.parent))
        self.closure = dependencies.resolve(self.library, self.root)
        self.is_native = self.library.architecture == platform.machine()
        self.tensorflow = installed.tensorflow()
        # A wheel may hold a build for each release, in folders such as 2.21/.
        releases = [part for part in Path(self.name).parts if re.fullmatch(r"2\.\d\d", part)]
        self.is_for_this_release = bool(self.tensorflow) and (
            not releases or (self.tensorflow is not None and self.tensorflow.release in releases)
        )

    @property
    def registers(self) -> bool:
        """Whether it adds ops, kernels or a device to TensorFlow."""
        is_plugin = bool(ENTRY_POINTS & self.library.defined)
        return is_plugin or any(map(_REGISTRARS.search, self.library.undefined))

    @property
    def uses_cxx_api(self) -> bool:
        return any(map(_OF_THE_CXX_API.match, self.library.undefined))

    @property
    def is_python_module(self) -> bool:
        return any(name.startswith("PyInit_") for name in self.library.defined)

    @property
    def is_in_plugin_folder(self) -> bool:
        return self.library.path.parent.name == installed.PLUGIN_FOLDER

    @property
    def reaches_tensorflow(self) -> bool:
        """Whether it registers something, or is linked to TensorFlow however indirectly."""
        linked = [self.library, *self.closure.found.values()]
        return self.registers or any(library.links_tensorflow for library in linked)

    @property
    def companions(self) -> list[elf.Library]:
        """The library, and those of its dependencies that were shipped with it."""
        folder = self.root or self.library.path.parent
        found = self.closure.found.values()
        shipped = [d for d in found if d.path.is_relative_to(folder) and not self.provides(d)]
        return [self.library, *shipped]

    def provides(self, library: elf.Library) -> bool:
        return self.tensorflow is not None and library in self.tensorflow.libraries.values()

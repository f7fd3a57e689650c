"""The installed TensorFlow and its plugins, found without importing it."""

import functools
import importlib.metadata
import importlib.util
import os
import re
import site
import sys
import sysconfig
from pathlib import Path

from tensorflow_tenon._doctor import elf
from tensorflow_tenon._doctor.report import Finding, Unreadable

FRAMEWORK = "libtensorflow_framework.so.2"
CC = "libtensorflow_cc.so.2"
PLUGIN_FOLDER = "tensorflow-plugins"
PLUGIN_VARIABLE = "TF_PLUGGABLE_DEVICE_LIBRARY_PATH"
NO_TENSORFLOW = Finding(
    "no-tensorflow",
    "TensorFlow is not installed for this Python",
    ["there is no package `tensorflow` on sys.path"],
    "pip install 'tensorflow-tenon[tensorflow]'",
)


class TensorFlow:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # More than one means that they have written over each other's files.
        self.distributions = {
            found.name: found.version
            for found in importlib.metadata.distributions(path=[str(folder.parent)])
            if re.fullmatch(r"(tensorflow|tf.nightly)(.(cpu|gpu|rocm|aarch64))?", found.name or "")
        }
        self.version = next(iter(self.distributions.values()), "of unknown version")
        self.release = ".".join(self.version.split(".")[:2])
        self.absl = self._macro("absl/base/options.h", "ABSL_OPTION_INLINE_NAMESPACE_NAME")
        number = self._macro("google/protobuf/runtime_version.h", "PROTOBUF_OSS_VERSION")
        parts = re.fullmatch(r"(\d+)(\d{3})(\d{3})", number or "")
        self.protobuf = ".".join(str(int(part)) for part in parts.groups()) if parts else None

    def _macro(self, header: str, name: str) -> str | None:
        path = self.folder / "include" / header
        found = path.is_file() and re.search(rf"#define {name} (\w+)", path.read_text("latin-1"))
        return found[1] if found else None

    @functools.cached_property
    def libraries(self) -> dict[str, elf.Library]:
        """Those that are loaded before any plugin or op is, by name, less any that is damaged."""
        found = {}
        for path in [*self.folder.glob("lib*.so.*"), *self.folder.glob("python/*pywrap_tens*.so")]:
            try:
                found[path.name] = elf.read(path)
            except Unreadable:
                continue
        return found

    @functools.cached_property
    def sorted_symbols(self) -> list[str]:
        present = [self.libraries[name] for name in (FRAMEWORK, CC) if name in self.libraries]
        return sorted(symbol for library in present for symbol in library.defined)

    @functools.cached_property
    def cxx11_abi(self) -> int:
        framework = self.libraries.get(FRAMEWORK)
        return int(not framework or b"B5cxx11" in framework.section(".dynstr"))

    @property
    def abi(self) -> str:
        framework = self.libraries.get(FRAMEWORK)
        parts = [f"_GLIBCXX_USE_CXX11_ABI={self.cxx11_abi}", f"absl {self.absl or 'unknown'}"]
        parts += [f"protobuf {self.protobuf or 'unknown'}"]
        return ", ".join(parts + (framework.compilers if framework else []))


@functools.cache
def tensorflow() -> TensorFlow | None:
    spec = importlib.util.find_spec("tensorflow")
    return TensorFlow(Path(spec.origin).parent) if spec and spec.origin else None


def site_folders() -> list[Path]:
    """The folders in which TensorFlow looks for plugins, spelled as it does: links stay."""
    folders = [folder for folder in sys.path if "site-packages" in folder] + site.getsitepackages()
    if site.ENABLE_USER_SITE and site.USER_SITE:
        folders.append(site.USER_SITE)
    for scheme in sysconfig.get_scheme_names():
        folders += [sysconfig.get_path(name, scheme) for name in ("purelib", "platlib")]
    return sorted({Path(folder) for folder in folders})


def plugins() -> list[Path]:
    """The files that `import tensorflow` loads as plugins, once for each path to them."""
    places = [folder / PLUGIN_FOLDER for folder in site_folders()]
    places = [place for place in places if place.is_dir()]
    if named := os.environ.get(PLUGIN_VARIABLE):
        places.append(Path(named).absolute())
    found = []
    for place in places:
        if place.is_dir():
            found += sorted(path for path in place.iterdir() if elf.is_library_name(path.name))
        else:
            found.append(place)
    return found

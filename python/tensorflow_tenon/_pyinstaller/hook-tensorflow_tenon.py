"""Bundles the libraries, and the modules that the package imports by name."""

from PyInstaller.utils.hooks import collect_dynamic_libs, collect_submodules

_TOOLS = {
    "_bench",
    "_calls",
    "_cli",
    "_columns",
    "_doctor",
    "_model_files",
    "_new",
    "_profile",
    "_pyinstaller",
}

binaries = collect_dynamic_libs("tensorflow_tenon")
hiddenimports = collect_submodules(
    "tensorflow_tenon", filter=lambda name: _TOOLS.isdisjoint(name.split("."))
)

"""Bundles the package wherever the loader goes, though the program imports only TensorFlow.

PyInstaller's own hook for TensorFlow names the loader's folder as a hidden import.
"""

hiddenimports = ["tensorflow_tenon"]

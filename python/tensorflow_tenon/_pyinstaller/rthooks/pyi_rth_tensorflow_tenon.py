"""Runs as a bundle starts, in the place of tensorflow_tenon.pth, since a bundle reads no .pth."""

__import__("_tensorflow_tenon_imports")  # An import statement would add a global to the program.

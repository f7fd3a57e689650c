"""Tells PyInstaller what a bundle needs beside the loader, which it collects by itself."""

import os


def hook_folders() -> list[str]:
    """The wheel's `pyinstaller40` entry point."""
    return [os.path.dirname(__file__)]

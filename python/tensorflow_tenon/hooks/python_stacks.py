"""In checked mode, has a fatal signal print Python's stack after the native one."""

import faulthandler
import os

_STANDARD_ERROR = 2  # In a notebook, sys.stderr has no descriptor.


def install() -> None:
    if os.environ.get("TENON_CHECK") == "1" and not faulthandler.is_enabled():
        faulthandler.enable(_STANDARD_ERROR)

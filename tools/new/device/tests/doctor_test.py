"""`tenon doctor` calls the plugin's callbacks and kernels, and checks what they do.

It stands in for checked mode, which cannot guard the memory of another device.
"""

import subprocess
import sys
from pathlib import Path

import my_project


def test_the_doctor_finds_no_fault():
    loader = Path(my_project.__file__).parents[1] / "tensorflow-plugins/libmy_project_loader.so"
    command = [sys.executable, "-m", "tensorflow_tenon._cli", "doctor", "--json", loader]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert my_project.DEVICE_TYPE in result.stdout

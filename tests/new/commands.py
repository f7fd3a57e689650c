import subprocess
import sys


def tenon_new(*arguments):
    command = [sys.executable, "-m", "tensorflow_tenon._cli", "new", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)

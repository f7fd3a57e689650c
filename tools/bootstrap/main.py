"""The body of tools/bazel."""

import os
import sys
from typing import NoReturn

from tools.bootstrap import cache, host, install, pins


def _become_bazel(arguments: list[str]) -> NoReturn:
    # Bazel installs an environment when a target first needs it. Nearly every target needs
    # these, and here their progress bars have the terminal.
    prefix = install.environment("bazel")
    for name in ("toolchain", f"tensorflow-{list(pins.RELEASES)[-1]}-x86_64", "tools"):
        install.environment(name)
    # conda's `bazel` script splits arguments at spaces, so the binary behind it is run. Its
    # helpers find their libraries relative to the output root, which must stay in the prefix.
    binary = str(prefix / "bin/bazel-real")
    startup = [f"--output_user_root={prefix}/share/bazel", f"--server_javabase={prefix}/lib/jvm"]
    variables = {"TENON_CACHE": str(cache.root()), "TENON_HOST_PYTHON": sys.executable}
    os.execve(binary, [binary, *startup, *arguments], os.environ | variables)


def main(arguments: list[str]) -> None:
    try:
        host.check(cache.root())
        match arguments:
            case ["--prefix", name]:
                print(install.environment(name))
            case ["--update-pins", *names]:
                install.run_with_installer("update_pins", *names)
            case _:
                _become_bazel(arguments)
    except (host.BootstrapError, OSError) as error:
        sys.exit(f"tools/bazel: {error}")
    except KeyboardInterrupt:
        print("tools/bazel: interrupted; run the command again to resume", file=sys.stderr)
        sys.exit(130)

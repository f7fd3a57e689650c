"""Installs the conda-forge packages of one lock file: `conda NAME FOLDER`.

A lock file has one package to a line: `SUBDIR/FILE SHA256 NOARCH`, where NOARCH is `python`,
`generic` or `-`.
"""

import asyncio
import os
import re
from typing import Any

import rattler
from absl import app

from tools.bootstrap import cache, pins

CHANNEL = "conda-forge"
SUBDIRS: dict[str, Any] = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def _record(line: str) -> rattler.RepoDataRecord:
    path, sha256, noarch = line.split()
    subdir, file_name = path.split("/")
    name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file_name).rsplit("-", 2)
    kind: Any = None if noarch == "-" else noarch
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        noarch=kind,
        sha256=bytes.fromhex(sha256),
    )
    base = rattler.Channel(CHANNEL).base_url
    return rattler.RepoDataRecord(package, file_name, f"{base.rstrip('/')}/{path}", base)


def main(argv: list[str]) -> None:
    name, folder = argv[1:]
    records = [_record(line) for line in pins.lock_file(name).read_text().splitlines()]
    print(f"  fetching {len(records)} packages", flush=True)
    platform = rattler.Subdir(SUBDIRS[pins.architecture(name)])
    try:
        asyncio.run(rattler.install(records, folder, cache.root() / "conda", platform=platform))
    except Exception as error:  # rattler's errors have no common base.
        raise SystemExit(f"cannot install {name} from {CHANNEL}: {error}") from error
    # The work is done, and rattler's threads now and then crash an interpreter that shuts down.
    os._exit(0)


if __name__ == "__main__":
    app.run(main)

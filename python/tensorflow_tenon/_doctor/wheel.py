"""Unpacks a wheel, within limits, and reads what its tags promise."""

import lzma
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from tensorflow_tenon._doctor.report import Unreadable

MOST_MEMBERS = 50_000
MOST_BYTES = 4 << 30
_OLD_TAGS = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}


def tags(wheel: Path, folder: Path) -> str:
    """Returns the text that has its platform tags: its name or, if it was renamed, its own list."""
    if re.search(r"linux|-(macosx_|win32|win_)", name := wheel.name.lower()):
        text = name
    else:
        text = " ".join(path.read_text("latin-1") for path in folder.glob("*.dist-info/WHEEL"))
    if other := re.search(r"-(macosx_|win32|win_)", text):
        system = "macOS" if other[1] == "macosx_" else "Windows"
        raise Unreadable(f"is a wheel for {system}, not Linux")
    return text


def architecture(tags: str) -> str | None:
    found = re.search(r"linux\w*_(x86_64|aarch64)", tags)
    return found[1] if found else None


def glibc(tags: str) -> tuple[int, ...] | None:
    """Returns the oldest glibc that the wheel claims to run on."""
    versions = [tuple(map(int, pair)) for pair in re.findall(r"manylinux_(\d+)_(\d+)", tags)]
    versions += [version for tag, version in _OLD_TAGS.items() if f"{tag}_" in tags]
    return min(versions, default=None)


def unpack(wheel: Path, folder: Path) -> None:
    """Lays the members out as an installer would in site-packages."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > MOST_MEMBERS:
                raise Unreadable(f"has {len(members):,} members; the limit is {MOST_MEMBERS:,}")
            # zipfile never returns more of a member than its header declares.
            if (size := sum(member.file_size for member in members)) > MOST_BYTES:
                raise Unreadable(f"unpacks to {size:,} bytes; the limit is {MOST_BYTES:,}")
            for member in members:
                name = PurePosixPath(re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member.filename))
                if name.is_absolute() or ".." in name.parts:
                    raise Unreadable(f"has a member outside its own folder: {member.filename!r}")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (folder / name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        raise Unreadable(f"is a damaged or truncated wheel ({error})") from error
    except (OSError, RuntimeError) as error:
        raise Unreadable(f"cannot be unpacked ({error})") from error

"""Tells a child that is slow from one that hangs."""

import os
import time
from pathlib import Path
from typing import NamedTuple

# Readings are a tenth of a second apart. After a longer gap, this process did not run either.
_LONGEST_GAP = 1.0


class Reading(NamedTuple):
    time: float
    cpu_time: float
    is_runnable: bool
    pages_read: int
    log_size: int


def stalled_for(seconds: float, before: Reading, now: Reading) -> float:
    """Returns the time without progress, which was `seconds` at the reading before.

    Progress is a new record in the log, or a page of a library that came from the disk. Time
    in which the child waits for a free CPU does not count.
    """
    if (now.log_size, now.pages_read) != (before.log_size, before.pages_read):
        return 0
    passed = now.cpu_time - before.cpu_time if now.is_runnable else now.time - before.time
    return seconds + min(passed, _LONGEST_GAP)


class Clock:
    """Follows the main thread of a child that has not been waited for."""

    def __init__(self, process: int, log: Path) -> None:
        self._status = Path(f"/proc/{process}/task/{process}/stat")
        self._log = log
        self._last = self._read()
        self._seconds = 0.0

    def _read(self) -> Reading:
        now, size = time.monotonic(), self._log.stat().st_size
        try:
            # As proc_pid_stat(5) lists them, from the third, which follows the command's name.
            fields = self._status.read_bytes().rpartition(b")")[2].split()
        except OSError:  # Without /proc, all time counts.
            return Reading(now, 0, False, 0, size)
        cpu_time = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return Reading(now, cpu_time, fields[0] == b"R", int(fields[9]), size)

    def seconds_stalled(self) -> float:
        before, self._last = self._last, self._read()
        self._seconds = stalled_for(self._seconds, before, self._last)
        return self._seconds

"""The clock of sessions. The calendar steps at a time sync, and the LSL clock stands still during sleep."""

import sys
import time
from functools import cache
from pathlib import Path

BOOT_SLACK = 30
"""Seconds. Outside Linux a start is named by its time, which moves a little whenever the calendar is corrected."""


def uptime() -> float:
    """Seconds since the computer started, sleep included."""
    if sys.platform == "win32":
        return time.monotonic()
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@cache
def boot() -> str:
    """Names this start of the computer. Uptimes of different starts cannot be compared."""
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    return f"{time.time() - uptime():.0f}"


def is_this_boot(name: str) -> bool:
    if name.isdecimal() and boot().isdecimal():
        return abs(int(name) - int(boot())) < BOOT_SLACK
    return name == boot()

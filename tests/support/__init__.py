"""What several test modules share."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HAS_MODES = os.name == "posix"
RECORDINGS = ROOT.parent / "shared" / "eeg"
needs_recordings = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the public recordings are not in ../shared/eeg")


def wait_for(condition, timeout=30.0):
    """The condition's first true value."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause := min(1.3 * pause, 0.1))
    return value

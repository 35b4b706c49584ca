"""Recordings from files: all that MNE reads, XDF, muse-lsl's CSV, and the daemon's own."""

from bcid.io.recordings.reading import read_recording
from bcid.io.recordings.recording import Recording

__all__ = ["Recording", "read_recording"]

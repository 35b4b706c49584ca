"""Recordings from files: all that MNE reads, XDF, BCI2000, text exports, and the daemon's own."""

from bcid.io.recordings.formats import is_recording
from bcid.io.recordings.reading import read_recording
from bcid.io.recordings.recording import Recording

__all__ = ["Recording", "is_recording", "read_recording"]

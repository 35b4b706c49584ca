"""Recordings that were exported as text."""

from bcid.io.recordings.text.export import read_export

__all__ = ["read_export"]

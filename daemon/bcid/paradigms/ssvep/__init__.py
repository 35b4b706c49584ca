"""SSVEP."""

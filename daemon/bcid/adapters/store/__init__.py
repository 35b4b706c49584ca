"""A profile's SQLite file."""

from bcid.adapters.store.records import Record, Store, floats, stack, summary_of, window_offset

__all__ = ["Record", "Store", "floats", "stack", "summary_of", "window_offset"]

"""A window becomes a feature row."""

"""The `bcid` command."""

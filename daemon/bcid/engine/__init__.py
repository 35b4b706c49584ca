"""Samples, commands and the time in; events and jobs out. No I/O."""

"""A real-time brain-computer interface daemon that asks for few labels."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that each command and client loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

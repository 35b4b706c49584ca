"""Typing with a BCI: the keys, the language model, and the text so far. Nothing here draws or opens a socket."""

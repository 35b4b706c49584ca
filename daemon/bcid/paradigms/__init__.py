"""One folder for each paradigm. Nothing outside asks which it serves."""

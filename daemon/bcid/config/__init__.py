"""Settings, their presets and the files that hold them."""

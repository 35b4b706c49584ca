"""The unit file, and what a running daemon tells systemd."""

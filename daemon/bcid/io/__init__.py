"""LSL, ZeroMQ, SQLite, recordings and systemd."""

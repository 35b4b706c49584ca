"""A session's recording: its files, and the thread that writes them."""

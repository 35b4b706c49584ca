"""A sitting's recording: its files, and the thread that writes them."""

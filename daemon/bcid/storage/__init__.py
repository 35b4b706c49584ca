"""The state directory: each profile's database and raw signal, and their migrations."""

"""A real-time brain-computer interface daemon that asks for few labels."""

"""Which trials are worth a label, and when to stop asking."""

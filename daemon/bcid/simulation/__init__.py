"""Stand-ins for an amplifier and for stimulus software."""

"""The engine over recordings, as fast as it can go."""

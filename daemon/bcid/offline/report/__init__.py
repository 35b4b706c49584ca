"""`bcid report`: one HTML file on a profile, or on an evaluation of recordings."""

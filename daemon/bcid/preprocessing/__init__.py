"""Samples and their stamps become clean windows."""

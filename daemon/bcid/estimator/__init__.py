"""The daemon's features and head as a scikit-learn classifier on MNE Epochs."""

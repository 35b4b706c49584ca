"""`bcid export-bids`: recorded sessions as a BIDS EEG data set."""

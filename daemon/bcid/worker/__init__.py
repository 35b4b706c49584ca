"""The slow side of the loop: storing, learning and ranking."""

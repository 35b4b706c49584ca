"""`bcid study`: `evaluate` over many people, and what their scores say as a group."""

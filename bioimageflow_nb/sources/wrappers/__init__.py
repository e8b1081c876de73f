"""Sources that transform another source as it is read."""

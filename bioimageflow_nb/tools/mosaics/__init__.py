"""Join overlapping tiles into one image."""

"""Paint, draw and correct by hand, in the viewer."""

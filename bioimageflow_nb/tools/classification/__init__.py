"""Classifiers that learn from examples, for pixels and for objects."""

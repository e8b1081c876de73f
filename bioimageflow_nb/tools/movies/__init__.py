"""Follow a sample and its cells through time."""

"""Forms for the inputs of a node."""

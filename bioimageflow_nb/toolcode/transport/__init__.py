"""A tool's code as source, for a worker on another Python or for a saved workflow."""

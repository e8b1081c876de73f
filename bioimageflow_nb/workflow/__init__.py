"""The `Workflow`: a graph, its store and its settings."""

"""The picture of a workflow's graph, live and still."""

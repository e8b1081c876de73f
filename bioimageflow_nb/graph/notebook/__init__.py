"""Keep a workflow true to the cells that made it."""

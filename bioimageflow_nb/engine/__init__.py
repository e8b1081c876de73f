"""Plan and run a graph: look results up, line rows up, schedule what is missing, and report on it."""

"""The plan, and the progress of a run."""

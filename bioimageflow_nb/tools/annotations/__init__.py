"""Hand work: its files, and the steps that bring it into a workflow."""

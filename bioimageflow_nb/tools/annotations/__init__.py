"""Hand work: its files, the steps that bring it into a workflow, and its exchange with other programs."""

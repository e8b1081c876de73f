"""Draft a paper's methods from what a workflow really ran."""

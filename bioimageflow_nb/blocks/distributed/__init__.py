"""Blocks in other processes: what travels there, and the folder from which an operation resumes."""

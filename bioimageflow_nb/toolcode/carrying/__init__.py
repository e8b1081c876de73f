"""The code of the tools that a saved workflow carries."""

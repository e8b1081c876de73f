"""The digest under which a tool's results are cached."""

"""Tools that turn labels into a table."""

"""Arithmetic on one array in memory. Nothing here reads or writes a file."""

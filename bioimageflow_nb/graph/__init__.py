"""Nodes, their bindings and schemas, and how their rows line up. Nothing here reads or writes a file."""

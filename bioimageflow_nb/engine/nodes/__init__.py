"""One node: what it is keyed by, what it has read, and how its table is put together."""

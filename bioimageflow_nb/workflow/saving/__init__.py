"""Workflows as files, in the format that BioImageFlow reads and writes."""

"""HTML that needs no kernel: the reprs and the report."""

"""Plots that lead back to the cells, and a gallery in which to sort them."""

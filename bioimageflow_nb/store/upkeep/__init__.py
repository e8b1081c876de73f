"""Measure a store, and free what no run needs."""

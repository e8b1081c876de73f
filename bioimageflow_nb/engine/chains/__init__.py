"""Let rows flow through consecutive row nodes, ahead of those nodes' own turns.

A chain only fills the row cache. Each node then takes its turn as if there were no chains: it lines up the whole tables
upstream, finds its rows by their keys, runs any that are left, and publishes its record. So a chain may leave out any
row of which it is unsure, and can never change a result.
"""

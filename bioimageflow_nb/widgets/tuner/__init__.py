"""Trying a node's inputs on one image."""

"""Tool packages: several versions of each, installed apart from the kernel's own environment."""

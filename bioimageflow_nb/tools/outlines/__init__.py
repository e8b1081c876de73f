"""Outlines of objects and regions, to and from QuPath and Fiji."""

"""Segment by boundaries: cut the image into fragments, weigh what lies between them, and join them by a multicut."""

"""The files of temporary nodes: deleted once they are used, and made again when something needs them.

Their rows and records stay, with the digest of each file, so that all keys downstream stay too. A file that is made
again must have that digest, and goes back to its old path.
"""

"""Users' text as the name of a file, a URL, a secret or a mistyped word."""

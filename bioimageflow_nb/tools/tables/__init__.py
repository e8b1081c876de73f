"""The built-in tools that work on whole tables."""

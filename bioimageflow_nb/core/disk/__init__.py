"""What every layer that keeps something on disk has in common."""

"""What identifies a tool, and how its code travels."""

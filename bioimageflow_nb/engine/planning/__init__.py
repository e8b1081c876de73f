"""Say what a run would do, and why."""

"""What a run leaves behind, and what can be told from that."""

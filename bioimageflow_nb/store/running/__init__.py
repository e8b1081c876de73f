"""What a run in progress keeps in the store."""

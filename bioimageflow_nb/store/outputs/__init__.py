"""Files for people: folders that show results, and files outside the store."""

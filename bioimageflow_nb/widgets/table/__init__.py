"""Tables, with the image behind each row."""

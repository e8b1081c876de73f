"""One reader for each kind of file, imported when the first such file is opened."""

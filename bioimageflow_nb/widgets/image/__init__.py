"""Images and labels of any size, and their thumbnails."""

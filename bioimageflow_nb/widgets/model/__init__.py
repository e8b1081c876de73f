"""What the views of a workflow show. It needs no browser, and no ipywidgets."""

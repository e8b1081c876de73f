"""Tools that store images in another form."""

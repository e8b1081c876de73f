"""Tools that find objects, or change them."""

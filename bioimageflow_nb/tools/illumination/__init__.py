"""Tools that measure uneven lighting, and take it out."""

"""Tools that draw a table. They need matplotlib, which is imported only when one runs."""

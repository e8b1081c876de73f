"""Large tables and long lists as files that are named by their content, so that records share them."""

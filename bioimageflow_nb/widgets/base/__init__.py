"""What all live views are built on."""

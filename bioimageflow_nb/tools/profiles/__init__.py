"""Tools that compare the wells of a screen: with their controls, and across doses."""

"""The arithmetic of the feature families of `MeasureObjects`."""

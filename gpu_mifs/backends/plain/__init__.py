"""The back end on NumPy and SciPy alone."""

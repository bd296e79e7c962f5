"""Allocates for the Numba kernels, chooses among them and spreads them over threads."""

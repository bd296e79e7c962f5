"""Greedy selection: one loop, with each criterion in a few lines."""

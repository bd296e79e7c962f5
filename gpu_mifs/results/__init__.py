"""Scores and selections: their tables, their saved form, and applying them to new data."""

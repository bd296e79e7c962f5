"""Runs a call: scans its input, packs it in groups of features, here or on a cluster, and answers it."""

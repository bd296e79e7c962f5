"""Plumbing that every part uses: arrays, threads, memory, progress and files."""

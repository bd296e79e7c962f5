"""Containers and files, turned into named, typed columns or a sparse matrix."""

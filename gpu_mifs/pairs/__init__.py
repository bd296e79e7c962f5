"""Every pair of features at once: counted in tiles, and each tile reduced as soon as it is counted."""

"""Data that is too large for one piece: blocks of columns or shards of rows, here or on a cluster."""

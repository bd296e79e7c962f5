"""The largest input that is accepted. docs/reference.md lists these."""

MAX_ROWS = 2**31 - 1  # counts are 32-bit
MAX_FEATURES = 2**28
MAX_BINS = 1_000_000
MAX_CUTS = 2**26  # of `width:K`, over all features
MAX_LINE_BYTES = 2**28
MAX_NGRAMS = 10
MAX_PERMUTATIONS = 10_000_000
LEAST_MEMORY = 2**16

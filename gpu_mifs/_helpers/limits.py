"""The largest input that is accepted. docs/reference.md lists these."""

MAX_ROWS = 2**31 - 1  # counts are 32-bit
MAX_ROWS_WITH_FRACTIONS = 2**26  # fractional weights are rounded to 2^30 units in all
MAX_FEATURES = 2**28
MAX_BINS = 1_000_000
MAX_CUTS = 2**26  # of `width:K`, over all features
MAX_LINE_BYTES = 2**28
MAX_NGRAMS = 10
MAX_PERMUTATIONS = 10_000_000
MAX_RESAMPLES = 100_000
LEAST_MEMORY = 2**16

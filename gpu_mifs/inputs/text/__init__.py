"""From documents to a sparse matrix of the words that each holds."""

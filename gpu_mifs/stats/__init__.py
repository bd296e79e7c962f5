"""From tables of counts to scores, ranks and tests. Each formula is written once, for every back end."""

"""The one primitive: tables of level by condition by class, and the sums that they reduce to."""

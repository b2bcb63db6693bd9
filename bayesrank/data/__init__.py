"""Read comparisons, however they are stored, into one checked form."""

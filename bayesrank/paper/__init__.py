"""The figures and tables of the two sources, and a report on them."""

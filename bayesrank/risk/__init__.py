"""Checks of the Bayes risk: its formula, its asymptote, the price of the box, and the exact floor."""

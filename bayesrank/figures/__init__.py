"""Plots of results, and the papers' figures, tables and report."""

"""Plots of results. The only package, with ``paper``, that imports matplotlib."""

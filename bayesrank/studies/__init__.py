"""Simulated runs, studies over grids of settings, and their results on disk."""

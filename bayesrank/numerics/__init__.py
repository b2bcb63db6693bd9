"""Compiling, random streams, threads and linear algebra. Nothing here knows about ranking."""

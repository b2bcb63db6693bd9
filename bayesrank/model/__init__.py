"""The one model of comparisons: observations, links, terms, the mode and Laplace's approximation."""

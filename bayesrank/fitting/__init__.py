"""The maximum-likelihood fit of collected comparisons: existence, uncertainty and checks."""

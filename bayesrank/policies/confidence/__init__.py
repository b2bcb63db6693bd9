"""The confidence stop. docs/confidence.md has the argument that these files follow."""

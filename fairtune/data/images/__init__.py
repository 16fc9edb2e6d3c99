"""Data sets of image files: a user's own, and the published benchmarks."""

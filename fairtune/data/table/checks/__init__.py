"""The checks for repeated people, clusters, copied rows and leaks."""

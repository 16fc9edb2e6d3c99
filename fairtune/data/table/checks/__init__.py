"""The checks for repeated people, copied rows and leaks."""

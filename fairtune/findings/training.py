"""The findings about a sweep's settings, and about how its runs are trained."""

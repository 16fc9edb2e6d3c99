"""The findings about a table, and about a benchmark's rows."""

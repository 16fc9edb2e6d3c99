"""Studies side by side: each by its choice on val, with their differences on test."""

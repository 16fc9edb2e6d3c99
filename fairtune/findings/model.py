"""The findings about an exported model and its input."""

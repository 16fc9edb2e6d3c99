"""The findings about an audit of a model's predictions."""

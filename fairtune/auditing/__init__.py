"""How fair a model's predictions are on one table, with no sweep."""

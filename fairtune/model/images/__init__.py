"""Image classifiers: their networks, and predicting with a stored one."""

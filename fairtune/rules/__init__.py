"""Decision rules: from one model's scores to a whole front of predictions."""

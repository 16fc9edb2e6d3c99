"""Gradient-boosted trees, from rows' labels or from bags' labels."""

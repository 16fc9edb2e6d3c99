"""Dividing a table's rows into train, val, audit and test."""

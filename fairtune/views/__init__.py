"""Showing results: terminal tables, live progress and plots."""
